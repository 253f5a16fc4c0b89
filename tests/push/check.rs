//! The probe with which `check` tests a destination.

use crate::Host;
use crate::receiver::{Receiver, reply};
use crate::support::Log;

#[test]
fn check_sends_one_empty_request_and_reports_the_answer() {
    let host = Host::new();
    host.work(Log::new("main"), 0);
    for (status, exit_code, finding) in
        [(204, 0, "can push"), (401, 1, "Check the credentials"), (503, 1, "cannot push")]
    {
        let receiver = Receiver::new();
        receiver.answer(move |_| reply(status, ""));
        let mut check = host.command("check", &host.store());
        check.args(["--web.listen-address=127.0.0.1:0", "--remote-write.url", &receiver.url]);
        let output = check.env("DSH_EXPORTER_REMOTE_WRITE_BEARER_TOKEN", "hunter2-hunter2").output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(report.contains(finding) && !report.contains("hunter2"), "{report}");
        assert_eq!(output.status.code(), Some(exit_code), "{report}");

        let [request] = &receiver.all()[..] else { panic!("there must be one request") };
        assert_eq!(request.headers["authorization"], "Bearer hunter2-hunter2");
        assert!(request.points().is_empty());
    }
}

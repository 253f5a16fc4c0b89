//! Tells a server that is down from one that will never take old data.
//!
//! Prometheus 2 answers 500 to old samples, however often they are sent. That shows as a server that takes fresh data
//! and keeps failing on the old.

use super::client::{Rejection, SendResult};

/// Old data is given up after more answers of 500 than this, from a server that took fresh data in between.
const MAX_ERRORS: u32 = 2;

#[derive(Debug, Default)]
pub struct ServerErrors {
    has_sent_fresh_data: bool,
    errors_for_old_data: u32,
}

impl ServerErrors {
    /// Returns the result as it is, unless it shows that the old data must be given up.
    pub fn judge(&mut self, result: SendResult, is_old: bool) -> SendResult {
        match &result {
            SendResult::Retryable { message, is_server_error: true, after: None } if is_old => {
                self.errors_for_old_data += u32::from(std::mem::take(&mut self.has_sent_fresh_data));
                if self.errors_for_old_data > MAX_ERRORS {
                    return SendResult::Permanent { message: message.clone(), cause: Rejection::TooOld };
                }
            }
            SendResult::Accepted { .. } if !is_old => self.has_sent_fresh_data = true,
            SendResult::Permanent { .. } => {}
            SendResult::Accepted { .. } | SendResult::Retryable { .. } => self.errors_for_old_data = 0,
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gives_up(errors: &mut ServerErrors) -> bool {
        let error = SendResult::Retryable { message: String::new(), is_server_error: true, after: None };
        matches!(errors.judge(error, true), SendResult::Permanent { cause: Rejection::TooOld, .. })
    }

    #[test]
    fn old_data_is_given_up_only_if_the_server_takes_fresh_data_in_between() {
        let mut errors = ServerErrors::default();
        assert!((0..100).all(|_| !gives_up(&mut errors)));
        let after_fresh_data = [(); 3].map(|()| {
            errors.judge(SendResult::Accepted { rejected: 0, message: String::new() }, false);
            gives_up(&mut errors)
        });
        assert_eq!(after_fresh_data, [false, false, true]);
    }
}

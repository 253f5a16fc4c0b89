//! Seeded random histories of a store, checked against the model after each step.
//!
//! `DURABILITY_SEED=100` plays other histories, from that seed on.

use std::fs;
use std::path::PathBuf;

use crate::model::{Expected, FIGURES, File};
use crate::site::{DAY, MINUTE, Site, UNREADABLE, ago, for_each, rewrite};
use crate::support::{Exporter, Log, wait_for};

const HISTORIES: u64 = 6;
const STEPS: usize = 80;

#[derive(Debug, Clone, Copy)]
enum Step {
    Create,
    Append,
    Tear,
    Truncate,
    Diverge,
    Upgrade,
    Fork,
    Copy,
    Move,
    Delete,
    Restore,
    Kill,
    Stop,
    Reconfigure,
    MoveStore,
}

use Step::*;

const CHOICES: [Step; 20] = [
    Create,
    Append,
    Append,
    Append,
    Append,
    Tear,
    Tear,
    Truncate,
    Diverge,
    Upgrade,
    Fork,
    Copy,
    Move,
    Delete,
    Restore,
    Restore,
    Kill,
    Stop,
    Reconfigure,
    MoveStore,
];

/// A session's folder, relative to the store, and its log.
type Placed = (PathBuf, File);

struct History {
    site: Site,
    random: fastrand::Rng,
    exporter: Option<Exporter>,
    project: String,
    names: usize,
    sessions: Vec<Placed>,
    copies: Vec<Placed>,
    deleted: Vec<File>,
    /// Grows after every step. Once that is counted, the exporter has had its chance to count too much.
    clock: Placed,
    expected: Expected,
    story: String,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let clock = File::new(Log::at("clock", ago(MINUTE)), true, &mut random);
        Self {
            site: Site::new(),
            random,
            exporter: None,
            project: "shop".into(),
            names: 0,
            sessions: Vec::new(),
            copies: Vec::new(),
            deleted: Vec::new(),
            clock: ("project-0/clock".into(), clock),
            expected: Expected::default(),
            story: format!("seed {seed}:"),
        }
    }

    fn new_name(&mut self) -> String {
        self.names += 1;
        format!("name-{}", self.names)
    }

    fn new_place(&mut self) -> PathBuf {
        format!("project-{}/{}", self.random.u8(0..2), self.new_name()).into()
    }

    /// A new file appears whole, as the harness's do.
    fn write(&self, (place, file): &Placed) {
        let path = self.site.store.join(place).join(file.name());
        if path.exists() {
            return rewrite(&path, &file.bytes());
        }
        rewrite(&path.with_extension("tmp"), &file.bytes());
        fs::rename(path.with_extension("tmp"), path).unwrap();
    }

    fn place(&mut self, file: File) -> Placed {
        let placed = (self.new_place(), file);
        self.write(&placed);
        placed
    }

    fn take(&mut self, step: Step) {
        self.story += &format!(" {step:?}");
        match step {
            Kill => self.exporter = None,
            Stop => self.exporter.take().into_iter().for_each(|mut exporter| assert!(exporter.terminate().success())),
            Reconfigure => {
                (self.exporter, self.project) = (None, self.new_name());
                self.site.configure(&format!("[[project]]\npattern = '/srv/*'\nname = '{}'", self.project));
            }
            MoveStore => {
                self.exporter = None;
                let moved = self.other_store();
                fs::rename(std::mem::replace(&mut self.site.store, moved), &self.site.store).unwrap();
            }
            Restore => {
                let restored = self.deleted.pop().map(|file| self.place(file));
                self.sessions.extend(restored);
            }
            _ if matches!(step, Create) || self.sessions.is_empty() => {
                // A restart folds an active session again, and leaves a dormant one alone.
                let age = if self.random.bool() { MINUTE } else { DAY };
                let log = Log::at(&self.new_name(), ago(age)).with("version", self.random.u8(2..=3));
                let file = File::new(log, self.random.u8(0..4) > 0, &mut self.random);
                let placed = self.place(file);
                self.sessions.push(placed);
            }
            _ => {
                let session = self.sessions.swap_remove(self.random.usize(..self.sessions.len()));
                self.story += &format!("({})", session.1.id());
                self.change(step, session);
            }
        }
    }

    fn change(&mut self, step: Step, (mut place, mut file): Placed) {
        match step {
            Append => file.append(&mut self.random),
            Tear => file.tear(&mut self.random),
            Truncate => file.truncate(&mut self.random),
            Diverge => {
                file.truncate(&mut self.random);
                // Of two copies that differ and are both unread, the model cannot say which is read first.
                if self.exporter.is_some() || self.copies.iter().all(|(_, copy)| copy.id() != file.id()) {
                    file.forget_the_rest();
                }
                file.append(&mut self.random);
            }
            Upgrade => file.upgrade(),
            Fork => {
                let fork = file.fork(&self.new_name(), &mut self.random);
                let placed = self.place(fork);
                self.sessions.push(placed);
            }
            Copy => {
                let placed = self.place(file.clone());
                self.copies.push(placed);
            }
            Move => {
                let target = self.new_place();
                fs::create_dir_all(self.site.store.join(&target).parent().unwrap()).unwrap();
                fs::rename(self.site.store.join(&place), self.site.store.join(&target)).unwrap();
                place = target;
            }
            Delete => {
                fs::remove_dir_all(self.site.store.join(place)).unwrap();
                return self.deleted.push(file);
            }
            _ => unreachable!("{step:?} is not about one session"),
        }
        let session = (place, file);
        self.write(&session);
        self.sessions.push(session);
    }

    /// The store moves back and forth between two paths.
    fn other_store(&self) -> PathBuf {
        self.site.store.with_file_name(if self.site.store.ends_with("moved") { "sessions" } else { "moved" })
    }

    fn start(&mut self) {
        self.story += " Start";
        let mut command = self.site.command(&[]);
        // The events are stamped in the past, which counts only in the stores that a state was created with.
        if !self.site.state.exists() {
            command.arg("--store").arg(self.other_store());
        }
        if self.random.bool() {
            command.arg("--store").arg(self.site.store.join("project-1"));
        }
        self.exporter = Some(Exporter::spawn(&mut command).ready());
    }

    fn compare(&mut self) {
        self.clock.1.append(&mut self.random);
        self.write(&self.clock);
        let files: Vec<_> = self.sessions.iter().chain(&self.copies).chain([&self.clock]).collect();
        files.iter().for_each(|(_, file)| self.expected.see(file, &self.project));

        let (exporter, story) = (self.exporter.as_ref().unwrap(), &self.story);
        wait_for(|| {
            let scrape = exporter.look();
            for (project, totals) in &self.expected.totals {
                for (figure, &total) in FIGURES.into_iter().zip(totals) {
                    let points = scrape.select(figure).into_iter().filter(|point| point.labels["project"] == *project);
                    let shown = points.map(|point| point.value as u64).sum::<u64>();
                    let complaint = format!("{figure} of {project} is {shown}, not {total}\n{story}");
                    assert!(shown <= total, "{complaint}");
                    if shown < total {
                        return Err(complaint + "\n" + &exporter.log());
                    }
                }
            }
            let health = ["dsh_exporter_logs_followed", "dsh_exporter_behind_bytes", UNREADABLE];
            let health = health.map(|gauge| scrape.sum(gauge) as usize);
            if health == [files.len(), 0, 0] { Ok(()) } else { Err(format!("{health:?}\n{story}\n{}", exporter.log())) }
        });
    }
}

#[test]
fn the_counters_follow_the_model_through_random_histories() {
    let first = std::env::var("DURABILITY_SEED").map_or(1, |seed| seed.parse().unwrap());
    for_each(first..first + HISTORIES, |seed| {
        let mut history = History::new(seed);
        for left in (0..STEPS).rev() {
            let step = history.random.choice(CHOICES).unwrap();
            history.take(step);
            if history.exporter.is_none() && (left == 0 || history.random.bool()) {
                history.start();
            }
            if history.exporter.is_some() {
                history.compare();
            }
        }
    });
}

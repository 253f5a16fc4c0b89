//! Basic authentication against bcrypt hashes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_saphyr::Spanned;
use tokio::sync::Mutex as Queue;

use super::config::Problem;
use crate::lock;

const LANES: usize = 256;
const REMEMBERED_REJECTIONS: usize = 1024;

/// User names and their bcrypt hashes. With none, no password is asked for.
#[derive(Default)]
pub struct Users(BTreeMap<String, String>);

impl Users {
    /// Checks that each user could log in.
    pub fn new(configured: BTreeMap<String, Spanned<String>>) -> Result<Users, Problem> {
        for (name, hash) in &configured {
            if name.contains(':') {
                return Err(Problem::at(hash, "a user name cannot hold a colon; write `NAME: HASH`"));
            }
            if !hash.value.parse::<bcrypt::HashParts>().is_ok_and(|parts| (4..=31).contains(&parts.get_cost())) {
                return Err(Problem::at(hash, "this is not a bcrypt hash; make one with `htpasswd -nBC 10 NAME`"));
            }
        }
        Ok(Users(configured.into_iter().map(|(name, hash)| (name, hash.value)).collect()))
    }

    /// Whether authentication is off.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Checks passwords one at a time and remembers the verdicts. Outlives reloads, so a scraper stays known.
pub struct Authenticator {
    /// A randomly keyed hash: memory keeps no password, and a client cannot aim for a collision.
    digests: RandomState,
    verdicts: Arc<Mutex<Verdicts>>,
    /// Clients queue by address first, so that a flood from one address takes one place in the queue for bcrypt.
    lanes: [Queue<()>; LANES],
    bcrypt: Arc<Queue<()>>,
}

impl Authenticator {
    /// Starts with nobody known.
    pub fn new() -> Authenticator {
        let lanes = std::array::from_fn(|_| Queue::default());
        Authenticator { digests: RandomState::new(), verdicts: Arc::default(), lanes, bcrypt: Arc::default() }
    }

    /// Whether a request with these headers may be served.
    pub async fn admits(&self, users: &Users, headers: &HeaderMap, client: IpAddr) -> bool {
        if users.is_empty() {
            return true;
        }
        let Some((name, password)) = basic_credentials(headers) else { return false };
        // An unknown name is checked against a real user's hash, so that timing does not tell which names exist.
        let decoy = users.0.values().nth(self.digests.hash_one(&name) as usize % users.0.len());
        let known = users.0.contains_key(&name);
        let Some(hash) = users.0.get(&name).or(decoy).cloned() else { return false };
        let digest = self.digests.hash_one((&name, known, &hash, &password));
        if let Some(verdict) = lock(&self.verdicts).recall(&name, digest) {
            return verdict;
        }

        let _lane = self.lanes[self.digests.hash_one(client) as usize % LANES].lock().await;
        let turn = self.bcrypt.clone().lock_owned().await;
        if let Some(verdict) = lock(&self.verdicts).recall(&name, digest) {
            return verdict;
        }
        let verdicts = self.verdicts.clone();
        let check = move || {
            // Held here because bcrypt runs on after a client hangs up.
            let _turn = turn;
            let accepted = bcrypt::verify(password, &hash).unwrap_or(false) && known;
            lock(&verdicts).remember(name, digest, accepted);
            accepted
        };
        tokio::task::spawn_blocking(check).await.unwrap_or(false)
    }
}

/// Digests of checked credentials. The two kinds are kept apart so that wrong ones cannot push out right ones.
#[derive(Default)]
struct Verdicts {
    accepted: HashMap<String, u64>,
    rejected: HashSet<u64>,
}

impl Verdicts {
    fn recall(&self, name: &str, digest: u64) -> Option<bool> {
        if self.accepted.get(name) == Some(&digest) {
            Some(true)
        } else {
            self.rejected.contains(&digest).then_some(false)
        }
    }

    fn remember(&mut self, name: String, digest: u64, accepted: bool) {
        if accepted {
            self.accepted.insert(name, digest);
        } else {
            if self.rejected.len() >= REMEMBERED_REJECTIONS {
                self.rejected.clear();
            }
            self.rejected.insert(digest);
        }
    }
}

fn basic_credentials(headers: &HeaderMap) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let mut parts = decoded.splitn(2, |&byte| byte == b':');
    Some((str::from_utf8(parts.next()?).ok()?.to_owned(), parts.next()?.to_vec()))
}

//! Basic authentication against bcrypt hashes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_saphyr::Spanned;
use tokio::sync::Mutex as AsyncMutex;

use super::error::ConfigError;
use crate::lock;

const CLIENT_LOCKS: usize = 256;
const MAX_CACHED_REJECTIONS: usize = 1024;

/// User names and their bcrypt hashes. If there are none, no password is required.
#[derive(Default)]
pub struct Users(BTreeMap<String, String>);

impl Users {
    /// Checks that each user could log in.
    pub fn new(configured: BTreeMap<String, Spanned<String>>) -> Result<Users, ConfigError> {
        for (name, hash) in &configured {
            if name.contains(':') {
                return Err(ConfigError::at(hash, "a user name cannot hold a colon; write `NAME: HASH`"));
            }
            if !hash.value.parse::<bcrypt::HashParts>().is_ok_and(|parts| (4..=31).contains(&parts.get_cost())) {
                return Err(ConfigError::at(hash, "this is not a bcrypt hash; make one with `htpasswd -nBC 10 NAME`"));
            }
        }
        Ok(Users(configured.into_iter().map(|(name, hash)| (name, hash.value)).collect()))
    }

    /// Whether authentication is off.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Checks passwords one at a time and caches the results. The cache survives a reload of the settings.
pub struct Authenticator {
    /// The hash has a random key, so the cache holds no password and a client cannot construct a collision.
    hasher: RandomState,
    cache: Arc<Mutex<CredentialCache>>,
    /// Clients queue by address first, so that a flood from one address takes one place in the queue for bcrypt.
    client_locks: [AsyncMutex<()>; CLIENT_LOCKS],
    bcrypt_lock: Arc<AsyncMutex<()>>,
}

impl Authenticator {
    pub fn new() -> Authenticator {
        let client_locks = std::array::from_fn(|_| AsyncMutex::default());
        Authenticator { hasher: RandomState::new(), cache: Arc::default(), client_locks, bcrypt_lock: Arc::default() }
    }

    /// Whether a request with these headers may be served.
    pub async fn is_authorized(&self, users: &Users, headers: &HeaderMap, client: IpAddr) -> bool {
        if users.is_empty() {
            return true;
        }
        let Some((name, password)) = basic_credentials(headers) else { return false };
        // An unknown name is checked against a real user's hash, so that timing does not tell which names exist.
        let decoy = users.0.values().nth(self.hasher.hash_one(&name) as usize % users.0.len());
        let known = users.0.contains_key(&name);
        let Some(hash) = users.0.get(&name).or(decoy).cloned() else { return false };
        let digest = self.hasher.hash_one((&name, known, &hash, &password));
        if let Some(is_valid) = lock(&self.cache).get(&name, digest) {
            return is_valid;
        }

        let _client_lock = self.client_locks[self.hasher.hash_one(client) as usize % CLIENT_LOCKS].lock().await;
        let bcrypt_lock = self.bcrypt_lock.clone().lock_owned().await;
        if let Some(is_valid) = lock(&self.cache).get(&name, digest) {
            return is_valid;
        }
        let cache = self.cache.clone();
        let check = move || {
            // The lock moves here because bcrypt keeps running after the client disconnects.
            let _bcrypt_lock = bcrypt_lock;
            let accepted = bcrypt::verify(password, &hash).unwrap_or(false) && known;
            lock(&cache).insert(name, digest, accepted);
            accepted
        };
        tokio::task::spawn_blocking(check).await.unwrap_or(false)
    }
}

/// Digests of checked credentials. The two kinds are kept apart so that wrong ones cannot push out right ones.
#[derive(Default)]
struct CredentialCache {
    accepted: HashMap<String, u64>,
    rejected: HashSet<u64>,
}

impl CredentialCache {
    fn get(&self, name: &str, digest: u64) -> Option<bool> {
        if self.accepted.get(name) == Some(&digest) {
            Some(true)
        } else {
            self.rejected.contains(&digest).then_some(false)
        }
    }

    fn insert(&mut self, name: String, digest: u64, accepted: bool) {
        if accepted {
            self.accepted.insert(name, digest);
        } else {
            if self.rejected.len() >= MAX_CACHED_REJECTIONS {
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

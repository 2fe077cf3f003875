//! Resolves the upstream's name without blocking, and caches its addresses for a few seconds.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

const CACHE_TTL: Duration = Duration::from_secs(5);

pub struct Resolver {
    host: String,
    port: u16,
    cache: Mutex<AddressCache>,
}

struct AddressCache {
    addresses: Vec<SocketAddr>,
    /// An upstream that is given as an IP address never expires.
    expires_at: Option<Instant>,
}

impl Resolver {
    pub fn new(host: &str, port: u16) -> Self {
        let cache = match host.parse::<IpAddr>() {
            Ok(address) => AddressCache { addresses: vec![(address, port).into()], expires_at: None },
            Err(_) => AddressCache { addresses: Vec::new(), expires_at: Some(Instant::now()) },
        };
        Self { host: host.to_owned(), port, cache: Mutex::new(cache) }
    }

    pub async fn addresses(&self) -> Result<Vec<SocketAddr>, String> {
        if let Some(addresses) = self.cached() {
            return Ok(addresses);
        }
        let found = tokio::net::lookup_host((self.host.as_str(), self.port)).await.map(Vec::from_iter);
        let mut cache = self.cache();
        match found {
            Ok(mut found) if !found.is_empty() => {
                // Keep the old order, so that an address that failed stays at the end.
                found.sort_by_key(|address| cache.addresses.iter().position(|old| old == address));
                cache.addresses = found;
            }
            Ok(_) if cache.addresses.is_empty() => return Err(format!("the name {} has no address", self.host)),
            Err(error) if cache.addresses.is_empty() => {
                return Err(format!("the name {} cannot be resolved: {error}", self.host));
            }
            // While the name server fails, the old addresses stay in use.
            Ok(_) | Err(_) => {}
        }
        Ok(cache.addresses.clone())
    }

    pub fn demote(&self, failed: SocketAddr) {
        self.cache().addresses.sort_by_key(|address| *address == failed);
    }

    /// When the cache expires, one caller gets `None` and resolves the name. The others keep using the old addresses.
    fn cached(&self) -> Option<Vec<SocketAddr>> {
        let mut cache = self.cache();
        if cache.expires_at.is_some_and(|at| at <= Instant::now()) {
            cache.expires_at = Some(Instant::now() + CACHE_TTL);
            return None;
        }
        if cache.addresses.is_empty() { None } else { Some(cache.addresses.clone()) }
    }

    fn cache(&self) -> MutexGuard<'_, AddressCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Calls to a metastore: choosing a server, keeping connections, and what is known when a call fails.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use calve_core::{ErrorKind, PortError};
use calve_retry::{LoginHistory, Request, Retries};
use reqwest::Url;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;

use super::settings::{Address, Settings};
use super::socket::{self, Socket};
use super::thrift::{self, Struct, Value};
use crate::errors::config;
use crate::http::{self, Failure};

/// A metastore gives each connection a thread.
const CONNECTIONS: usize = 4;
/// An older connection may have been closed by a load balancer, or by the server.
const MAX_IDLE: Duration = Duration::from_secs(5);
/// The type of a `TApplicationException`.
const UNKNOWN_METHOD: i64 = 1;

const TRANSPORT_HINT: &str = "Check the address, and that the metastore is up. If it uses Kerberos, TLS or frames, \
    set hive.kerberos-authentication, hive.metastore.use.ssl or hive.metastore.thrift.framed.transport.enabled to true.";

pub(super) struct Client {
    pub(super) settings: Arc<Settings>,
    pub(super) retries: Retries,
    tls: Option<TlsConnector>,
    http: Option<http::Client>,
    /// The address to try first: the one that answered last.
    first: AtomicUsize,
    logins: LoginHistory,
    idle: Mutex<Vec<(usize, Socket, Instant)>>,
    slots: Semaphore,
}

impl Client {
    pub(super) fn new(settings: Arc<Settings>, retries: Retries) -> Result<Self, PortError> {
        let has_http = settings.addresses.iter().any(|it| matches!(it, Address::Http(_)));
        Ok(Self {
            tls: settings.uses_tls.then(|| socket::tls(&settings.properties)).transpose()?,
            http: has_http.then(|| http::client(&settings.properties)).transpose()?,
            settings,
            retries,
            first: AtomicUsize::new(0),
            logins: LoginHistory::default(),
            idle: Mutex::default(),
            slots: Semaphore::new(CONNECTIONS),
        })
    }

    /// A client with connections of its own, for another runtime.
    pub(super) fn apart(&self) -> Result<Self, PortError> {
        let first = self.first.load(Relaxed).into();
        Ok(Self { first, ..Self::new(self.settings.clone(), self.retries.clone())? })
    }

    /// Calls a method that changes nothing, again while its fault may pass. `missing` is the place of the
    /// exception by which the method says that there is no such thing, which gives `None`.
    pub(super) async fn read(
        &self,
        method: &str,
        arguments: Struct,
        subject: &str,
        missing: Option<i16>,
    ) -> Result<Option<Struct>, PortError> {
        let attempt = || async {
            let result = self.call(method, &arguments).await.map_err(|failure| failure.error)?;
            match result.thrown() {
                Some((place, _)) if Some(place) == missing => Ok(None),
                Some((_, message)) => Err(thrown(subject, message)),
                None => Ok(Some(result)),
            }
        };
        self.retries.run(&self.settings.name, Request::Read, attempt).await
    }

    /// Sends a call once, to the first server that takes a connection. The result may hold an exception.
    pub(super) async fn call(&self, method: &str, arguments: &Struct) -> Result<Struct, Failure> {
        self.call_within(method, arguments, self.settings.timeouts.read).await
    }

    /// Like [`call`](Self::call), with `patience` as the longest silence.
    pub(super) async fn call_within(
        &self,
        method: &str,
        arguments: &Struct,
        patience: Duration,
    ) -> Result<Struct, Failure> {
        let _slot = self.slots.acquire().await;
        let (message, count) = (thrift::call(method, arguments), self.settings.addresses.len());
        let (first, mut tried) = (self.first.load(Relaxed), 0);
        loop {
            let at = (first + tried) % count;
            let result = self.call_at(at, method, &message, patience).await;
            self.first.store(if result.is_ok() { at } else { (at + 1) % count }, Relaxed);
            tried += 1;
            match result {
                Err(Failure { error, was_sent: false }) if tried < count => tracing::debug!("{error}"),
                result => return result,
            }
        }
    }

    async fn call_at(
        &self,
        at: usize,
        method: &str,
        message: &[u8],
        patience: Duration,
    ) -> Result<Struct, Failure> {
        let address = &self.settings.addresses[at];
        let broken = |error| Failure { error: self.broken(address, &error), was_sent: true };
        let reply = match address {
            Address::Http(url) => {
                thrift::reply(&mut self.post(url, message, patience).await?, method).await.map_err(broken)?
            }
            Address::Socket { host, port } => {
                let mut socket = self.socket(at, (host, *port)).await?;
                socket.patience = patience;
                let reply = exchange(&mut socket, method, message).await.map_err(broken)?;
                self.idle.lock().unwrap_or_else(PoisonError::into_inner).push((at, socket, Instant::now()));
                reply
            }
        };
        reply.map_err(|exception| match exception.number(2) {
            Some(UNKNOWN_METHOD) => {
                let hint = "Check that this is a metastore of Hive 2.3 or later, and not HiveServer2.";
                config(address.shown(), format!("the server has no method {method}"), hint).into()
            }
            _ => Failure {
                error: thrown(&address.shown(), exception.text(1).unwrap_or_default()),
                was_sent: true,
            },
        })
    }

    async fn socket(&self, at: usize, host: (&str, u16)) -> Result<Socket, PortError> {
        let kept = {
            let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.retain(|(address, _, since)| *address == at && since.elapsed() < MAX_IDLE);
            idle.pop()
        };
        if let Some((_, socket, _)) = kept {
            return Ok(socket);
        }
        let settings = &*self.settings;
        let open = async {
            let mut socket = Socket::open(host, settings, self.tls.as_ref()).await?;
            if settings.kerberos.is_none() {
                let groups = Value::list(settings.groups.iter().map(String::as_str));
                let message = thrift::call("set_ugi", &Struct::of(&*settings.user).with(2, groups));
                // As for Java, a server may turn the name down and still serve.
                _ = exchange(&mut socket, "set_ugi", &message).await?;
            }
            Ok(socket)
        };
        let unreachable = |error| calve_retry::unreachable(self.broken(&settings.addresses[at], &error));
        open.await.inspect(|_| self.logins.succeeded()).map_err(unreachable)
    }

    fn broken(&self, address: &Address, error: &io::Error) -> PortError {
        let message = match error.kind() {
            io::ErrorKind::UnexpectedEof => "the server closed the connection".to_owned(),
            _ => http::one_line(&error.to_string()),
        };
        let (kind, hint) = match error.kind() {
            io::ErrorKind::PermissionDenied => (
                ErrorKind::Denied,
                "Run kinit, or set KRB5_CLIENT_KTNAME to a keytab. Check hive.kerberos-service-name or \
                 hive.metastore.kerberos.principal, and name the host as the server's principal does.",
            ),
            _ if message.contains("certificate") => (ErrorKind::Config, http::CERTIFICATE_HINT),
            _ => (ErrorKind::Transient, TRANSPORT_HINT),
        };
        PortError::new(self.logins.kind_of_failure(kind), address.shown(), message).with_hint(hint)
    }

    async fn post(&self, url: &Url, message: &[u8], patience: Duration) -> Result<Vec<u8>, Failure> {
        let subject = http::shown(url);
        let unusable = |what: &dyn std::fmt::Display| config(&subject, what, "Check `ugi` and `token`.");
        let client =
            &self.http.as_ref().ok_or_else(|| unusable(&"no HTTP client"))?.with_read_timeout(patience);
        let mut request = (client.post(url.clone()).body(message.to_vec()))
            .header("content-type", "application/x-thrift")
            .header("x-actor-username", &self.settings.user);
        if let Some(token) = self.settings.properties.get("token") {
            request = request.bearer_auth(token.trim());
        }
        let reply = http::send(client, request.build().map_err(|it| unusable(&it.without_url()))?).await?;
        let (kind, hint) = match reply.status.as_u16() {
            200 => return Ok(reply.body),
            401 | 403 => (ErrorKind::Denied, "Set `token` to a JWT that the metastore accepts."),
            408 | 429 | 500.. => (ErrorKind::Transient, "Try again later."),
            _ => (ErrorKind::Config, "Check the address, whose path is usually /metastore."),
        };
        let error =
            reply.error(kind, &subject, format!("the server answered {}", reply.status)).with_hint(hint);
        Err(Failure { error, was_sent: kind == ErrorKind::Transient })
    }
}

async fn exchange(socket: &mut Socket, method: &str, message: &[u8]) -> io::Result<Result<Struct, Struct>> {
    socket.send(message).await?;
    thrift::reply(socket, method).await
}

/// The error for an exception of the metastore. One class serves for every cause, so only its words tell them apart.
pub(super) fn thrown(subject: &str, message: &str) -> PortError {
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let (kind, hint) = if says(&["AccessControlException", "AuthorizationException", "Permission denied"]) {
        (
            ErrorKind::Denied,
            "Check this user's rights in the metastore. Without Kerberos, `ugi` names the user.",
        )
    } else if says(&["JDODataStoreException", "JDOFatalDataStoreException", "SQLTransient"]) {
        (ErrorKind::Transient, "The metastore's database has failed. Try again later.")
    } else {
        (ErrorKind::Other, "The metastore's log says more.")
    };
    PortError::new(kind, subject, format!("the metastore answered: {}", http::one_line(message)))
        .with_hint(hint)
}

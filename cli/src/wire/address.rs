//! The address of an upstream, and that of the proxy which stands in for it.

use std::net::IpAddr;

use hyper::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::config::{Config, Host, SslMode};

/// What `${VARIABLE.part}` can name.
pub(super) const PARTS: [&str; 5] = ["host", "port", "database", "user", "password"];
pub(super) const LOOPBACK: &str = "127.0.0.1";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Where a server is. It has no `Debug`, since it may hold a password.
#[derive(Clone, Default)]
pub(super) struct Address {
    pub scheme: String,
    /// A name, an IP address, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    /// With no final slash. For PostgreSQL it is a slash and the database.
    pub path: String,
    pub query: String,
}

impl Address {
    /// Reads the address of a `postgres` or an `http` server. An error never repeats the text, which may be secret.
    pub fn of_upstream(text: &str, protocol: &str) -> Result<Self, &'static str> {
        if protocol == "postgres" { Self::of_postgres(text.trim()) } else { Self::of_http(text.trim()) }
    }

    fn of_http(text: &str) -> Result<Self, &'static str> {
        const INVALID: &str = "is no HTTP address; write it like \"http://127.0.0.1:8420\"";
        let uri: Uri = text.parse().map_err(|_| INVALID)?;
        let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme)).ok_or(INVALID)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(INVALID)?;
        let (login, place) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let usual_port = (place == authority.host()).then_some(if scheme == "https" { 443 } else { 80 });
        Ok(Self {
            scheme: scheme.to_owned(),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port: authority.port_u16().or(usual_port).ok_or(INVALID)?,
            user: decode(user),
            password: decode(password),
            path: uri.path().trim_end_matches('/').to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
        })
    }

    fn of_postgres(text: &str) -> Result<Self, &'static str> {
        const INVALID: &str = "is no PostgreSQL address; write it like \"postgres://user:password@127.0.0.1/postgres\"";
        let config: Config = text.parse().map_err(|_| INVALID)?;
        if config.get_ssl_mode() == SslMode::Require {
            return Err(
                "asks for TLS, which the PostgreSQL proxy does not speak; use a server that takes plain connections",
            );
        }
        // As in libpq, `?host=` overrides the host before it.
        let host = match (config.get_hostaddrs().last(), config.get_hosts().last().ok_or(INVALID)?) {
            (Some(address), _) => address.to_string(),
            (None, Host::Tcp(name)) => name.clone(),
            (None, Host::Unix(folder)) => folder.display().to_string(),
        };
        let from_environment = |name| std::env::var(name).ok();
        let user = config.get_user().map(str::to_owned).or_else(|| from_environment("PGUSER"));
        let user = user.or_else(|| from_environment("USER")).unwrap_or_else(|| "postgres".to_owned());
        let password = config.get_password().map(|password| String::from_utf8_lossy(password).into_owned());
        Ok(Self {
            scheme: text.split_once("://").map_or("postgres", |(scheme, _)| scheme).to_owned(),
            host,
            port: config.get_ports().last().copied().unwrap_or(5432),
            path: format!("/{}", config.get_dbname().unwrap_or(&user)),
            user,
            password: password.or_else(|| from_environment("PGPASSWORD")).unwrap_or_default(),
            query: config
                .get_options()
                .map(|it| format!("options={}", utf8_percent_encode(it, RESERVED)))
                .unwrap_or_default(),
        })
    }

    /// Whether it is on this machine, by its text alone.
    pub fn is_local(&self) -> bool {
        let is_loopback =
            self.host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified());
        is_loopback || self.host.starts_with('/') || self.host.eq_ignore_ascii_case("localhost")
    }

    /// A plain HTTP server on this machine.
    pub fn local(port: u16) -> Self {
        Self { scheme: "http".to_owned(), host: LOOPBACK.to_owned(), port, ..Self::default() }
    }

    /// The same address, but of a proxy at `port`.
    pub fn through(&self, port: u16) -> Self {
        let scheme = if self.scheme == "https" { "http" } else { &self.scheme };
        Self { scheme: scheme.to_owned(), host: LOOPBACK.to_owned(), port, ..self.clone() }
    }

    /// The host and port, as a `Host` header has them.
    pub fn authority(&self) -> String {
        let host = match &self.host {
            host if host.starts_with('/') => utf8_percent_encode(host, RESERVED).to_string(),
            host if host.contains(':') => format!("[{host}]"),
            host => host.clone(),
        };
        if matches!((&*self.scheme, self.port), ("http", 80) | ("https", 443)) {
            host
        } else {
            format!("{host}:{}", self.port)
        }
    }

    pub fn url(&self) -> String {
        let [user, password] = [&self.user, &self.password].map(|text| utf8_percent_encode(text, RESERVED).to_string());
        let login = match (user.is_empty(), password.is_empty()) {
            (true, true) => String::new(),
            (_, true) => format!("{user}@"),
            _ => format!("{user}:{password}@"),
        };
        let mark = if self.query.is_empty() { "" } else { "?" };
        format!("{}://{login}{}{}{mark}{}", self.scheme, self.authority(), self.path, self.query)
    }

    /// Sets the variable `name` to this address, and its parts.
    pub fn assign(&self, name: &str, variables: &mut impl Extend<(String, String)>) {
        let values =
            [&self.host, &self.port.to_string(), self.path.trim_start_matches('/'), &self.user, &self.password];
        variables.extend(PARTS.iter().zip(values).map(|(part, value)| (format!("{name}.{part}"), value.to_owned())));
        variables.extend([(name.to_owned(), self.url())]);
    }
}

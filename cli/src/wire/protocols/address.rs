//! The address of an upstream, and that of the proxy which stands in for it.

use std::net::IpAddr;

use hyper::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::supervisor::Endpoint;

/// What `${VARIABLE.part}` can name.
pub(crate) const PARTS: [&str; 5] = ["host", "port", "database", "user", "password"];
pub(crate) const LOOPBACK: &str = "127.0.0.1";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Where a server is. It has no `Debug`, since it may hold a password.
#[derive(Clone, Default)]
pub(crate) struct Address {
    pub scheme: String,
    /// A name, an IP address, or a path: that of a Unix socket if the port is zero, and else of the folder of PostgreSQL's.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    /// With no final slash. For PostgreSQL it is a slash and the database.
    pub path: String,
    /// For PostgreSQL, the parameters that do not say where it is or who logs in, as they were written.
    pub query: String,
    pub form: Form,
}

/// How an address is written. A program gets the form that its upstream has, since its driver may know no other.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Form {
    #[default]
    Url,
    /// With the user and the password in the query, as JDBC has them.
    LoginInQuery,
    /// libpq's `host=localhost dbname=shop`.
    Keywords,
}

impl Address {
    /// Each of `schemes` comes with its usual port.
    pub fn of_url(text: &str, schemes: &[(&str, u16)]) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let &(scheme, usual_port) = schemes.iter().find(|(scheme, _)| uri.scheme_str() == Some(scheme))?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty())?;
        let (login, place) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let usual_port = (place == authority.host()).then_some(usual_port);
        Some(Self {
            scheme: scheme.to_owned(),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port: authority.port_u16().or(usual_port)?,
            user: decode(user),
            password: decode(password),
            path: uri.path().trim_end_matches('/').to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
            form: Form::Url,
        })
    }

    /// Whether it is on this machine, by its text alone.
    pub fn is_local(&self) -> bool {
        let is_loopback =
            self.host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified());
        is_loopback || self.host.starts_with('/') || self.host.eq_ignore_ascii_case("localhost")
    }

    pub fn socket_file(&self) -> Option<String> {
        let Self { host, port, .. } = self;
        host.starts_with('/').then(|| if *port == 0 { host.clone() } else { format!("{host}/.s.PGSQL.{port}") })
    }

    /// Where a connection to it leads. A name of another machine is not looked up.
    pub fn endpoint(&self) -> Endpoint {
        match self.socket_file() {
            Some(path) => Endpoint::of_unix(path.as_bytes(), "/".as_ref()),
            None if self.is_local() => Endpoint::Port(self.port),
            None => Endpoint::Name(format!("{}:{}", self.host.to_ascii_lowercase(), self.port).into()),
        }
    }

    /// A plain HTTP server on this machine.
    pub fn local(port: u16) -> Self {
        Self { scheme: "http".to_owned(), host: LOOPBACK.to_owned(), port, ..Self::default() }
    }

    /// Whether a connection to it begins with TLS.
    pub fn has_tls(&self) -> bool {
        ["https", "smtps"].contains(&&*self.scheme)
    }

    /// The same address, but of a proxy at `port`.
    pub fn through(&self, port: u16) -> Self {
        let scheme = if self.has_tls() { self.scheme.trim_end_matches('s') } else { &self.scheme };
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
        let (login, parameters) = match (self.form, user.is_empty(), password.is_empty()) {
            (Form::Keywords, ..) => return self.keywords(),
            (_, true, true) => Default::default(),
            (Form::Url, _, true) => (format!("{user}@"), String::new()),
            (Form::Url, ..) => (format!("{user}:{password}@"), String::new()),
            (Form::LoginInQuery, _, true) => (String::new(), format!("user={user}")),
            (Form::LoginInQuery, ..) => (String::new(), format!("user={user}&password={password}")),
        };
        let query = [&*parameters, &self.query].into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("&");
        let mark = if query.is_empty() { "" } else { "?" };
        format!("{}://{login}{}{}{mark}{query}", self.scheme, self.authority(), self.path)
    }

    fn keywords(&self) -> String {
        let pair = |(name, value): (&str, String)| {
            if value.contains(|it: char| it.is_whitespace() || "'\\".contains(it)) {
                format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
            } else {
                format!("{name}={value} ")
            }
        };
        let pairs = ["host", "port", "dbname", "user", "password"].into_iter().zip(self.parts());
        let pairs: String = pairs.filter(|(_, value)| !value.is_empty()).map(pair).collect();
        (pairs + &self.query).trim_end().to_owned()
    }

    /// The values of [`PARTS`].
    pub fn parts(&self) -> [String; 5] {
        [&self.host, &self.port.to_string(), self.path.trim_start_matches('/'), &self.user, &self.password]
            .map(str::to_owned)
    }

    /// Sets the variable `name` to this address, and its parts.
    pub fn assign(&self, name: &str, variables: &mut impl Extend<(String, String)>) {
        variables.extend(PARTS.iter().map(|part| format!("{name}.{part}")).zip(self.parts()));
        variables.extend([(name.to_owned(), self.url())]);
    }
}

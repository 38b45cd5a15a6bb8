//! Reads a PostgreSQL address in the forms that drivers give it.

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, Host};

use crate::wire::protocols::address::{Address, Form};

const INVALID: &str = "is no PostgreSQL address; write it like \"postgres://user:password@127.0.0.1/postgres\"";
const NEEDS_TLS: &str =
    "asks for TLS, which the PostgreSQL proxy does not speak; use a server that takes plain connections";
const IS_INDIRECT: &str =
    "has a parameter that would lead a program around the proxy; name the server with a host and a port, or `host=`";
/// A `+` and a driver may follow, as in SQLAlchemy's addresses.
const SCHEMES: [&str; 6] = ["postgres", "postgresql", "jdbc:postgresql", "postgis", "pgsql", "ecto"];

/// A parameter's name, its value, and both as they were written.
type Parameter<'a> = (&'a str, String, &'a str);

/// An error never repeats the text, which may be secret.
pub fn read_address(text: &str) -> Result<Address, &'static str> {
    let (mut address, parameters) = match text.split_once("://").filter(|(scheme, _)| !scheme.contains('=')) {
        Some((scheme, rest)) => read_url(scheme, rest)?,
        None => {
            let address = Address { scheme: "postgres".into(), port: 5432, form: Form::Keywords, ..Address::default() };
            (address, read_keywords(text).ok_or(INVALID)?)
        }
    };
    let (mut others, mut host_address) = (Vec::new(), None);
    for (name, value, written) in parameters {
        if address.form == Form::Url && name == "user" {
            address.form = Form::LoginInQuery;
        }
        // As in libpq, a parameter overrides what comes before the query.
        match (&*name.to_ascii_lowercase(), &*value) {
            ("host" | "socket" | "socket_dir", _) => address.host = value,
            ("hostaddr", _) => host_address = Some(value),
            ("port", _) => address.port = value.parse().map_err(|_| INVALID)?,
            ("dbname" | "database", _) => address.path = format!("/{value}"),
            ("user", _) => address.user = value,
            ("password", _) => address.password = value,
            ("service" | "unix_sock" | "socketfactory", _) => return Err(IS_INDIRECT),
            ("sslmode" | "ssl", "require" | "verify-ca" | "verify-full" | "true") => return Err(NEEDS_TLS),
            _ => others.push(written),
        }
    }
    address.query = others.join(if address.form == Form::Keywords { " " } else { "&" });
    address.host = host_address.unwrap_or(address.host);
    // A semicolon is a sign of .NET's form, whose database would stay the real one.
    if address.host.is_empty() || address.host.contains(';') {
        return Err(INVALID);
    }
    let from_environment = |name| std::env::var(name).ok();
    if address.user.is_empty() {
        address.user = from_environment("PGUSER").or_else(|| from_environment("USER")).unwrap_or("postgres".into());
    }
    if address.password.is_empty() {
        address.password = from_environment("PGPASSWORD").unwrap_or_default();
    }
    if address.path.len() <= 1 {
        address.path = format!("/{}", address.user);
    }
    Ok(address)
}

fn read_url<'a>(scheme: &str, rest: &'a str) -> Result<(Address, Vec<Parameter<'a>>), &'static str> {
    if !SCHEMES.contains(&scheme.split_once('+').map_or(scheme, |(scheme, _)| scheme)) {
        return Err(INVALID);
    }
    // A password may hold a question mark.
    let login_end = rest.split('/').next().and_then(|authority| authority.find('@')).unwrap_or(0);
    let (place, query) = rest.split_at(rest[login_end..].find('?').map_or(rest.len(), |at| login_end + at));
    let config: Config = format!("postgres://{place}").parse().map_err(|_| INVALID)?;
    let address = Address {
        scheme: scheme.to_owned(),
        host: match config.get_hosts().last() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        },
        port: config.get_ports().last().copied().unwrap_or(5432),
        user: config.get_user().unwrap_or_default().to_owned(),
        password: String::from_utf8_lossy(config.get_password().unwrap_or_default()).into_owned(),
        path: format!("/{}", config.get_dbname().unwrap_or_default()),
        query: String::new(),
        form: if scheme.starts_with("jdbc:") { Form::LoginInQuery } else { Form::Url },
    };
    Ok((address, read_query(query.trim_start_matches('?')).collect()))
}

/// The parameters of a URL.
pub(super) fn read_query(query: &str) -> impl Iterator<Item = Parameter<'_>> {
    query.split('&').filter(|written| !written.is_empty()).map(|written| {
        let (name, value) = written.split_once('=').unwrap_or((written, ""));
        (name, percent_decode_str(value).decode_utf8_lossy().into_owned(), written)
    })
}

/// Reads `name=value` and `name = 'a value'`, in which a backslash keeps the next character.
fn read_keywords(mut text: &str) -> Option<Vec<Parameter<'_>>> {
    let mut parameters = Vec::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=').map(|(name, rest)| (name.trim_end(), rest.trim_start()))?;
        let is_quoted = rest.starts_with('\'');
        let (mut characters, mut value) = (rest[usize::from(is_quoted)..].chars(), String::new());
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if is_quoted => break,
                Some(character) if is_quoted || !character.is_whitespace() => value.push(character),
                None if is_quoted => return None,
                _ => break,
            }
        }
        name.chars().all(|it| it.is_ascii_alphabetic() || it == '_').then_some(())?;
        parameters.push((name, value, text[..text.len() - characters.as_str().len()].trim_end()));
        text = characters.as_str().trim_start();
    }
    Some(parameters)
}

#[cfg(test)]
mod tests {
    use super::read_address;
    use crate::wire::protocols::address::Address;

    #[test]
    fn a_program_gets_the_form_that_it_had() {
        for (upstream, expected) in [
            ("postgresql+psycopg://u:p@localhost/real", "postgresql+psycopg://u:p@127.0.0.1:1/own"),
            ("postgresql://u:p@localhost/real?schema=public", "postgresql://u:p@127.0.0.1:1/own?schema=public"),
            ("postgres://u:p?@[::1]:9/real?sslmode=disable", "postgres://u:p%3F@127.0.0.1:1/own?sslmode=disable"),
            (
                "postgres://u:p@/real?host=/tmp&options=-c%20a%3Db&port=9&dbname=real&pool_max_conns=2",
                "postgres://u:p@127.0.0.1:1/own?options=-c%20a%3Db&pool_max_conns=2",
            ),
            (
                "jdbc:postgresql://localhost/real?user=u@v&password=p&currentSchema=s",
                "jdbc:postgresql://127.0.0.1:1/own?user=u%40v&password=p&currentSchema=s",
            ),
            (
                r"host=localhost dbname = real user=u password='a \'b' sslmode=disable TimeZone='Asia/Tokyo'",
                r"host=127.0.0.1 port=1 dbname=own user=u password='a \'b' sslmode=disable TimeZone='Asia/Tokyo'",
            ),
        ] {
            let address = read_address(upstream).unwrap();
            assert!(address.is_local() && address.path == "/real", "{upstream}");
            assert_eq!(Address { path: "/own".into(), ..address }.through(1).url(), expected);
        }
    }

    #[test]
    fn what_a_proxy_cannot_stand_in_for_is_refused() {
        for (upstream, cause) in [
            ("postgres://localhost/a?sslmode=verify-full", "asks for TLS"),
            ("postgresql+asyncpg://localhost/a?ssl=require", "asks for TLS"),
            ("postgresql+pg8000://localhost/a?unix_sock=/tmp/s", "around the proxy"),
            ("host=localhost service=real", "around the proxy"),
            ("Host=localhost;Database=real", "no PostgreSQL address"),
            ("mysql://localhost/a", "no PostgreSQL address"),
            ("host='localhost", "no PostgreSQL address"),
            ("", "no PostgreSQL address"),
        ] {
            assert!(read_address(upstream).err().is_some_and(|error| error.contains(cause)), "{upstream}");
        }
    }
}

//! The files and the variables through which a program comes to trust the authority. No store of the system changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::authority;

/// Each of these replaces a library's own list, so ours has to hold all that is trusted.
const REPLACING: [&str; 5] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "HTTPLIB2_CA_CERTS"];
const ADDING: &str = "NODE_EXTRA_CA_CERTS";
const SYSTEM_LISTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
/// What libraries call the lists that they bring along, and that no variable replaces.
const BROUGHT_ALONG: [&str; 4] = ["cacert.pem", "ca-certificates.crt", "ca-bundle.crt", "cacerts.txt"];
const JAVAS: &str = "cacerts";

pub(crate) struct Trust {
    pub variables: Vec<(String, String)>,
    /// The names of files, each with the one that is to be opened in its place.
    pub stand_ins: Vec<(String, PathBuf)>,
}

impl Trust {
    /// Writes the files into `folder`.
    pub fn write(folder: &Path) -> io::Result<Self> {
        let own = authority::own_certificate()?;
        let list = |name: &str, others: BTreeSet<PathBuf>| {
            let texts = others.into_iter().flat_map(fs::read).chain([own.pem().into_bytes()]);
            fs::write(folder.join(name), texts.collect::<Vec<_>>().join(&b'\n')).map(|()| folder.join(name))
        };
        let system = SYSTEM_LISTS.into_iter().map(PathBuf::from).find(|path| path.exists());
        let named = |variable: &str| env::var_os(variable).map(PathBuf::from);
        let all = list("trusted.pem", REPLACING.into_iter().filter_map(named).chain(system).collect())?;
        let added = list("added.pem", named(ADDING).into_iter().collect())?;
        fs::write(folder.join("trusted.jks"), java_key_store(own.der()))?;

        let variables = REPLACING.map(|name| (name, &all)).into_iter().chain([(ADDING, &added)]);
        let stand_ins = BROUGHT_ALONG.map(|name| (name, all.clone())).into_iter();
        let stand_ins = stand_ins.chain([(JAVAS, folder.join("trusted.jks"))]);
        Ok(Self {
            variables: variables.map(|(name, path)| (name.to_owned(), path.display().to_string())).collect(),
            stand_ins: stand_ins.map(|(name, path)| (name.to_owned(), path)).collect(),
        })
    }
}

/// A JKS file of version 2 with one trusted certificate. Java opens its own with no password, and so checks no digest.
fn java_key_store(certificate: &[u8]) -> Vec<u8> {
    let numbers = |all: &[u32]| all.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>();
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let (head, date, length) = (numbers(&[0xfeed_feed, 2, 1, 2]), vec![0; 8], numbers(&[certificate.len() as u32]));
    [head, text("retrial"), date, text("X.509"), length, certificate.to_vec(), vec![0; 20]].concat()
}

//! The certificate authority. Its key is made when it is first needed, and never leaves this process's memory.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, LazyLock};

use graviola::hashing::{Hash, Sha256};
use graviola::signing::ecdsa::{P256, SigningKey};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyIdMethod, KeyUsagePurpose, SignatureAlgorithm,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

/// An uncompressed point of the curve, with which the encoded public key ends.
const POINT_BYTES: usize = 65;

static AUTHORITY: LazyLock<Result<(Certificate, Issuer<'static, Key>), String>> = LazyLock::new(|| {
    let key = Key::new().map_err(|error| error.to_string())?;
    let mut params = key.params("retrial's throwaway authority", Vec::new()).map_err(|error| error.to_string())?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok((params.self_signed(&key).map_err(|error| error.to_string())?, Issuer::new(params, key)))
});

struct Key {
    secret: SigningKey<P256>,
    point: Vec<u8>,
}

impl Key {
    fn new() -> Result<Self, graviola::Error> {
        let (secret, mut room) = (SigningKey::<P256>::generate()?, [0; 128]);
        let encoded = secret.to_spki_der(&mut room)?;
        Ok(Self { point: encoded[encoded.len() - POINT_BYTES..].to_vec(), secret })
    }

    /// What each certificate for it says. It holds on whichever date a scenario sets.
    fn params(&self, subject: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, subject);
        (params.not_before, params.not_after) = (rcgen::date_time_ymd(2000, 1, 1), rcgen::date_time_ymd(2099, 1, 1));
        params.serial_number = Some(RandomState::new().hash_one(&self.point).into());
        params.key_identifier_method = KeyIdMethod::PreSpecified(Sha256::hash(&self.point).as_ref()[..20].to_vec());
        Ok(params)
    }
}

impl rcgen::PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.point
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let mut room = [0; 128];
        let signature = self.secret.sign_asn1::<Sha256>(&[message], &mut room);
        signature.map(<[u8]>::to_vec).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

pub fn provider() -> io::Result<Arc<CryptoProvider>> {
    Ok(Arc::new(rustls_graviola::default_provider()))
}

fn authority() -> io::Result<&'static (Certificate, Issuer<'static, Key>)> {
    AUTHORITY.as_ref().map_err(|cause| io::Error::other(format!("no certificate can be made: {cause}")))
}

pub fn own_certificate() -> io::Result<&'static Certificate> {
    Ok(&authority()?.0)
}

/// A certificate for `host`, and its key.
pub fn certify(host: &str) -> io::Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
    let (key, mut room) = (Key::new().map_err(io::Error::other)?, [0; 256]);
    let mut params = key.params("retrial", vec![host.to_owned()]).map_err(io::Error::other)?;
    // Python 3.13 verifies strictly, and asks for all of these.
    (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = params.signed_by(&key, &authority()?.1).map_err(io::Error::other)?;
    let secret = key.secret.to_pkcs8_der(&mut room).map_err(io::Error::other)?.to_vec();
    Ok((certificate.der().clone(), PrivatePkcs8KeyDer::from(secret).into()))
}

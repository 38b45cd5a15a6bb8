//! Turns a long run of bytes into its digest while a value is serialized.
//!
//! serde sees a `Vec<u8>` as a list of numbers, and a million of those take a tenth of a second to build and throw away.

use serde::ser::{self, Impossible, Serialize, Serializer};
use siphasher::sip128::SipHasher13;

use super::{Shape, Value};

/// As items of a list, more bytes than this would be beyond the size that a value may have.
pub(super) const MAX_LISTED_BYTES: usize = 1 << 18;
/// What the text that is kept of such bytes begins with.
const BYTES: &str = "bytes ";

impl Value {
    /// Stands for a long run of bytes.
    fn digest_of(bytes: &[u8]) -> Self {
        let start = format!("{BYTES}({}) {:?}", bytes.len(), &bytes[..bytes.len().min(8)]);
        Self(Shape::Digest(Box::new((SipHasher13::new().hash(bytes).as_u128(), start.replace(']', ", ")))))
    }

    /// Whether this is how the first release kept `other`: it digested the whole of a value with a long run of bytes in
    /// it, and in another way, so the two cannot be compared.
    #[doc(hidden)]
    pub fn is_older_digest_of(&self, other: &Self) -> bool {
        matches!(self.0, Shape::Digest(_)) && !self.has_digested_bytes() && other.has_digested_bytes()
    }

    fn has_digested_bytes(&self) -> bool {
        match &self.0 {
            Shape::Digest(digest) => digest.1.starts_with(BYTES),
            Shape::List(items) => items.iter().any(Self::has_digested_bytes),
            Shape::Map(fields) => fields.values().any(Self::has_digested_bytes),
            _ => false,
        }
    }
}

/// A value, a serializer or one of its compounds, with every long run of bytes in it digested.
pub(super) struct Digesting<T>(pub T);

impl<T: Serialize + ?Sized> Serialize for Digesting<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Digesting(serializer))
    }
}

/// Methods that hand their arguments on, and wrap what comes back with the function that is given first.
macro_rules! forward {
    ($wrap:expr; $($method:ident($($name:ident: $type:ty),*) -> $output:ident;)+) => {$(
        fn $method(self $(, $name: $type)*) -> Result<Self::$output, S::Error> {
            self.0.$method($($name),*).map($wrap)
        }
    )+};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Digesting<S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = Digesting<S::SerializeSeq>;
    type SerializeTuple = Digesting<S::SerializeTuple>;
    type SerializeTupleStruct = Digesting<S::SerializeTupleStruct>;
    type SerializeTupleVariant = Digesting<S::SerializeTupleVariant>;
    type SerializeMap = Digesting<S::SerializeMap>;
    type SerializeStruct = Digesting<S::SerializeStruct>;
    type SerializeStructVariant = Digesting<S::SerializeStructVariant>;

    forward! {
        std::convert::identity;
        serialize_bool(value: bool) -> Ok; serialize_char(value: char) -> Ok; serialize_str(value: &str) -> Ok;
        serialize_i8(value: i8) -> Ok; serialize_i16(value: i16) -> Ok; serialize_i32(value: i32) -> Ok;
        serialize_i64(value: i64) -> Ok; serialize_i128(value: i128) -> Ok;
        serialize_u8(value: u8) -> Ok; serialize_u16(value: u16) -> Ok; serialize_u32(value: u32) -> Ok;
        serialize_u64(value: u64) -> Ok; serialize_u128(value: u128) -> Ok;
        serialize_f32(value: f32) -> Ok; serialize_f64(value: f64) -> Ok;
        serialize_none() -> Ok; serialize_unit() -> Ok; serialize_unit_struct(name: Name) -> Ok;
        serialize_unit_variant(name: Name, index: u32, variant: Name) -> Ok;
    }

    forward! {
        Digesting;
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant;
        serialize_map(length: Option<usize>) -> SerializeMap;
        serialize_struct(name: Name, length: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant;
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.serialize_some(&Digesting(value))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<S::Ok, S::Error> {
        self.0.serialize_newtype_struct(name, &Digesting(value))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.0.serialize_newtype_variant(name, index, variant, &Digesting(value))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<S::Ok, S::Error> {
        if bytes.len() > MAX_LISTED_BYTES {
            Value::digest_of(bytes).serialize(self.0)
        } else {
            self.0.serialize_bytes(bytes)
        }
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        let (mut items, mut bytes, mut other) = (items.into_iter(), Vec::new(), None);
        if items.size_hint().0 > MAX_LISTED_BYTES {
            bytes.reserve(items.size_hint().0);
            for item in items.by_ref() {
                let Ok(byte) = item.serialize(Byte) else {
                    other = Some(item);
                    break;
                };
                bytes.push(byte);
            }
            if other.is_none() {
                return self.serialize_bytes(&bytes);
            }
        }
        let mut list = self.serialize_seq(Some(items.size_hint().0))?;
        bytes.iter().try_for_each(|byte| ser::SerializeSeq::serialize_element(&mut list, byte))?;
        other.into_iter().chain(items).try_for_each(|item| ser::SerializeSeq::serialize_element(&mut list, &item))?;
        ser::SerializeSeq::end(list)
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ident: $type:ty)?))+ })+) => {$(
        impl<C: ser::$compound> ser::$compound for Digesting<C> {
            type Ok = C::Ok;
            type Error = C::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: $type,)? value: &T) -> Result<(), C::Error> {
                self.0.$method($($name,)? &Digesting(value))
            })+

            fn end(self) -> Result<C::Ok, C::Error> {
                self.0.end()
            }
        }
    )+};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name: Name) }
    SerializeStructVariant { serialize_field(name: Name) }
}

/// Gives a `u8`, and refuses everything else.
struct Byte;

macro_rules! refuse {
    ($($method:ident $(<$value:ident>)? ($($type:ty),*) -> $output:ident;)+) => {$(
        fn $method $(<$value: Serialize + ?Sized>)? (self $(, _: $type)*) -> Result<Self::$output, Self::Error> {
            Err(std::fmt::Error)
        }
    )+};
}

impl Serializer for Byte {
    type Ok = u8;
    type Error = std::fmt::Error;
    type SerializeSeq = Impossible<u8, Self::Error>;
    type SerializeTuple = Self::SerializeSeq;
    type SerializeTupleStruct = Self::SerializeSeq;
    type SerializeTupleVariant = Self::SerializeSeq;
    type SerializeMap = Self::SerializeSeq;
    type SerializeStruct = Self::SerializeSeq;
    type SerializeStructVariant = Self::SerializeSeq;

    #[inline]
    fn serialize_u8(self, byte: u8) -> Result<u8, Self::Error> {
        Ok(byte)
    }

    refuse! {
        serialize_bool(bool) -> Ok; serialize_char(char) -> Ok; serialize_str(&str) -> Ok; serialize_bytes(&[u8]) -> Ok;
        serialize_i8(i8) -> Ok; serialize_i16(i16) -> Ok; serialize_i32(i32) -> Ok; serialize_i64(i64) -> Ok;
        serialize_u16(u16) -> Ok; serialize_u32(u32) -> Ok; serialize_u64(u64) -> Ok;
        serialize_f32(f32) -> Ok; serialize_f64(f64) -> Ok;
        serialize_none() -> Ok; serialize_some<T>(&T) -> Ok; serialize_unit() -> Ok; serialize_unit_struct(Name) -> Ok;
        serialize_unit_variant(Name, u32, Name) -> Ok;
        serialize_newtype_struct<T>(Name, &T) -> Ok; serialize_newtype_variant<T>(Name, u32, Name, &T) -> Ok;
        serialize_seq(Option<usize>) -> SerializeSeq; serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap; serialize_struct(Name, usize) -> SerializeStruct;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
    }
}

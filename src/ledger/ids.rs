//! The identities that key records are made of. All are written as hex.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $length:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $length]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(to_hex(&self.0, &mut [0; 2 * $length]))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let mut bytes = [0; $length];
                hex::decode_to_slice(text, &mut bytes).map_err(|_| format!("`{text}` is not {} hex digits", 2 * $length))?;
                Ok(Self(bytes))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(to_hex(&self.0, &mut [0; 2 * $length]))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

fn to_hex<'a>(bytes: &[u8], digits: &'a mut [u8]) -> &'a str {
    hex::encode_to_slice(bytes, digits).expect("there are two digits for each byte");
    str::from_utf8(digits).expect("hex is ASCII")
}

hex_id!(
    /// The durable identity of a write.
    Key, 32
);
hex_id!(
    /// A hash of a request's meaning.
    Fingerprint, 32
);
hex_id!(
    /// A keyed hash of a request's credentials.
    Caller, 32
);
hex_id!(
    /// Names the lease under which a gate makes its claims. A restarted gate has a new one.
    LeaseId, 8
);
hex_id!(
    /// A random name for one attempt. A counter would start again when a key is freed, and a late
    /// answer could then pass for the new attempt's.
    AttemptId, 8
);

impl Caller {
    /// A request with no recognised credential.
    pub const ANONYMOUS: Self = Self([0; 32]);
}

impl Key {
    /// Some servers take nothing but a version 4 UUID, so this has that version's bits.
    pub fn to_uuid(self) -> String {
        uuid::Builder::from_random_bytes(std::array::from_fn(|index| self.0[index])).into_uuid().to_string()
    }
}

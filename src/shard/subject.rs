//! A certificate's subject as Java's `X500Principal.getName()` prints it (RFC 2253), since that
//! is the text that x509 ACLs hold.

use x509_parser::asn1_rs::{Tag, ToDer};
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate, X509Name};

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub fn of_certificate(der: &[u8]) -> Option<String> {
    print_name(X509Certificate::from_der(der).ok()?.1.subject())
}

fn print_name(name: &X509Name) -> Option<String> {
    let mut parts = Vec::new();
    for part in name.iter() {
        parts.push(part.iter().map(print_attribute).collect::<Option<Vec<_>>>()?.join("+"));
    }
    parts.reverse();
    Some(parts.join(","))
}

fn print_attribute(attribute: &AttributeTypeAndValue) -> Option<String> {
    let oid = attribute.attr_type().to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    let value = attribute.attr_value();
    let text = match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            str::from_utf8(value.data).ok().map(str::to_owned)
        }
        Tag::TeletexString => Some(value.data.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let units = value.data.as_chunks().0.iter().copied().map(u16::from_be_bytes);
            char::decode_utf16(units).collect::<Result<_, _>>().ok()
        }
        _ => None,
    };
    Some(match (keyword, text) {
        (Some(keyword), Some(text)) => format!("{keyword}={}", escape(&text)),
        _ => format!("{}=#{}", keyword.unwrap_or(&oid), hex::encode(value.to_der_vec().ok()?)),
    })
}

fn escape(text: &str) -> String {
    const BLANKS: [char; 2] = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(BLANKS).len()..text.trim_end_matches(BLANKS).len();
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        match letter {
            '\0' => escaped.push_str("\\00"),
            _ if r#",=+<>#;"\"#.contains(letter) || !inner.contains(&at) => {
                escaped.extend(['\\', letter]);
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn der(tag: u8, content: &[u8]) -> Vec<u8> {
        [&[tag, content.len() as u8], content].concat()
    }

    fn attribute(oid: &[u8], tag: u8, value: &[u8]) -> Vec<u8> {
        der(0x30, &[der(6, oid), der(tag, value)].concat())
    }

    #[test]
    fn names_are_reversed_escaped_and_unknown_types_are_hex() {
        let email = [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 1];
        let parts = [
            attribute(&[0x55, 4, 6], 0x13, b"DE"),
            attribute(&[0x55, 4, 10], 0x0c, b" A, B=C "),
            [attribute(&[0x55, 4, 3], 0x0c, b"x"), attribute(&[0x55, 4, 11], 0x0c, b"y")].concat(),
            attribute(&email, 0x16, b"a@b"),
        ];
        let name = der(0x30, &parts.map(|part| der(0x31, &part)).concat());
        assert_eq!(
            print_name(&X509Name::from_der(&name).unwrap().1).unwrap(),
            r"1.2.840.113549.1.9.1=#1603614062,CN=x+OU=y,O=\ A\, B\=C\ ,C=DE"
        );
    }
}

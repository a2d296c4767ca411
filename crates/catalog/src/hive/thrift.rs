//! Thrift's binary protocol, without a schema. A struct keeps the fields that calve does not know.

use std::collections::BTreeMap;
use std::io;

use futures::future::BoxFuture;

/// The version of the protocol, which a message's type is added to.
const VERSION: u32 = 0x8001_0000;
const CALL: u32 = 1;
const REPLY: u32 = 2;
const EXCEPTION: u32 = 3;
const MAX_DEPTH: usize = 32;

const STOP: u8 = 0;
const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    /// A number or a boolean, with its type. A double is its bits.
    Number(u8, i64),
    Bytes(Vec<u8>),
    Struct(Struct),
    /// The types of the keys and of the values, and then keys and values in turn.
    Map([u8; 2], Vec<Value>),
    /// A list or a set, and the type of its items.
    Items([u8; 2], Vec<Value>),
}

/// Fields by their numbers.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Struct(BTreeMap<i16, Value>);

/// A map of strings. Its bytes are kept as they came, since a metastore's database may hold any.
pub(super) type Parameters = BTreeMap<Vec<u8>, Vec<u8>>;

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<i16> for Value {
    fn from(number: i16) -> Self {
        Self::Number(I16, number.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Number(I32, number.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(I64, number)
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl From<Parameters> for Value {
    fn from(map: Parameters) -> Self {
        Self::Map([STRING; 2], map.into_iter().flat_map(<[_; 2]>::from).map(Self::Bytes).collect())
    }
}

impl Value {
    /// An empty list is one of strings.
    pub(super) fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let items = Vec::from_iter(items.into_iter().map(Into::into));
        Self::Items([LIST, items.first().map_or(STRING, Self::ty)], items)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Bytes(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    pub(super) fn fields(&self) -> Option<&Struct> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }

    fn ty(&self) -> u8 {
        match self {
            Self::Number(ty, _) | Self::Items([ty, _], _) => *ty,
            Self::Bytes(_) => STRING,
            Self::Struct(_) => STRUCT,
            Self::Map(..) => MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let (types, count, items): (&[u8], _, _) = match self {
            Self::Number(ty, number) => {
                return out.extend(&number.to_be_bytes()[8 - width(*ty).unwrap_or(8)..]);
            }
            Self::Bytes(bytes) => return write_bytes(bytes, out),
            Self::Struct(fields) => return fields.write(out),
            Self::Map(types, items) => (types, items.len() / 2, items),
            Self::Items([_, ty], items) => (std::slice::from_ref(ty), items.len(), items),
        };
        out.extend(types);
        out.extend((count as u32).to_be_bytes());
        items.iter().for_each(|item| item.write(out));
    }
}

impl Struct {
    /// Sets a field.
    pub(super) fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    /// A struct with only its first field.
    pub(super) fn of(value: impl Into<Value>) -> Self {
        Self::default().with(1, value)
    }

    pub(super) fn text(&self, id: i16) -> Option<&str> {
        self.0.get(&id)?.text()
    }

    pub(super) fn number(&self, id: i16) -> Option<i64> {
        if let Value::Number(_, number) = self.0.get(&id)? { Some(*number) } else { None }
    }

    pub(super) fn child(&self, id: i16) -> Option<&Self> {
        self.0.get(&id)?.fields()
    }

    pub(super) fn items(&self, id: i16) -> Option<&[Value]> {
        if let Value::Items(_, items) = self.0.get(&id)? { Some(items) } else { None }
    }

    pub(super) fn parameters(&self, id: i16) -> Parameters {
        let Some(Value::Map(_, items)) = self.0.get(&id) else { return Parameters::new() };
        let pair = |pair: &[Value]| match pair {
            [Value::Bytes(key), Value::Bytes(value)] => Some((key.clone(), value.clone())),
            _ => None,
        };
        items.chunks(2).filter_map(pair).collect()
    }

    /// In a reply, the exception that the method declares: its place in the declaration, and its message.
    pub(super) fn thrown(&self) -> Option<(i16, &str)> {
        let (id, exception) = self.0.range(1..).next()?;
        Some((*id, exception.fields().and_then(|it| it.text(1)).unwrap_or_default()))
    }

    fn write(&self, out: &mut Vec<u8>) {
        for (id, value) in &self.0 {
            out.push(value.ty());
            out.extend(id.to_be_bytes());
            value.write(out);
        }
        out.push(STOP);
    }
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend(bytes);
}

fn width(ty: u8) -> Option<usize> {
    match ty {
        BOOL | BYTE => Some(1),
        I16 => Some(2),
        I32 => Some(4),
        I64 | DOUBLE => Some(8),
        _ => None,
    }
}

/// The message that calls `method`. A connection has one call in flight, so its sequence id is always 0.
pub(super) fn call(method: &str, arguments: &Struct) -> Vec<u8> {
    let mut out = Vec::from((VERSION | CALL).to_be_bytes());
    write_bytes(method.as_bytes(), &mut out);
    out.extend([0; 4]);
    arguments.write(&mut out);
    out
}

/// Where the bytes of a reply come from. Nothing in a reply tells its length.
pub(super) trait Source: Send {
    /// The next bytes. None means that there are no more.
    fn more(&mut self) -> impl Future<Output = io::Result<Vec<u8>>> + Send;
}

impl Source for Vec<u8> {
    async fn more(&mut self) -> io::Result<Vec<u8>> {
        Ok(std::mem::take(self))
    }
}

/// The most bytes of one reply, which is also Hive's own default.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 30;

pub(super) fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// The reply to `method`: its result and declared exceptions, or as `Err` an exception that it does not declare.
pub(super) async fn reply(source: &mut impl Source, method: &str) -> io::Result<Result<Struct, Struct>> {
    let mut reader = Reader { source, bytes: Vec::new(), at: 0 };
    let head = reader.number(4).await? as u32;
    if ![VERSION | REPLY, VERSION | EXCEPTION].contains(&head) {
        return Err(malformed("the answer is not in Thrift's binary protocol"));
    }
    if reader.string().await? != method.as_bytes() {
        return Err(malformed("the answer is to another request"));
    }
    reader.number(4).await?;
    let fields = reader.fields(0).await?;
    Ok(if head == VERSION | REPLY { Ok(fields) } else { Err(fields) })
}

struct Reader<'a, S> {
    source: &'a mut S,
    bytes: Vec<u8>,
    at: usize,
}

impl<S: Source> Reader<'_, S> {
    /// Memory grows with the bytes that arrive, and never with a length that is only claimed.
    async fn take(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.at + count > MAX_REPLY_BYTES {
            return Err(malformed("the answer is larger than 1 GiB"));
        }
        while self.bytes.len() < self.at + count {
            match self.source.more().await? {
                more if more.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                more => self.bytes.extend(more),
            }
        }
        self.at += count;
        Ok(&self.bytes[self.at - count..self.at])
    }

    async fn number(&mut self, width: usize) -> io::Result<i64> {
        let bytes = self.take(width).await?;
        let unsigned = bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
        let spare_bits = 64 - 8 * width;
        Ok((unsigned << spare_bits).cast_signed() >> spare_bits)
    }

    async fn length(&mut self) -> io::Result<usize> {
        usize::try_from(self.number(4).await?).map_err(|_| malformed("the answer holds a negative length"))
    }

    async fn string(&mut self) -> io::Result<Vec<u8>> {
        let length = self.length().await?;
        self.take(length).await.map(Vec::from)
    }

    async fn fields(&mut self, depth: usize) -> io::Result<Struct> {
        let mut fields = Struct::default();
        loop {
            let ty = self.take(1).await?[0];
            if ty == STOP {
                return Ok(fields);
            }
            let id = self.number(2).await? as i16;
            fields.0.insert(id, self.value(ty, depth + 1).await?);
        }
    }

    async fn items(&mut self, types: &[u8], depth: usize) -> io::Result<Vec<Value>> {
        let mut items = Vec::new();
        for _ in 0..self.length().await? {
            for ty in types {
                items.push(self.value(*ty, depth + 1).await?);
            }
        }
        Ok(items)
    }

    fn value(&mut self, ty: u8, depth: usize) -> BoxFuture<'_, io::Result<Value>> {
        Box::pin(async move {
            Ok(match (ty, width(ty)) {
                _ if depth > MAX_DEPTH => return Err(malformed("the answer is nested too deeply")),
                (_, Some(width)) => Value::Number(ty, self.number(width).await?),
                (STRING, _) => Value::Bytes(self.string().await?),
                (STRUCT, _) => Value::Struct(self.fields(depth).await?),
                (MAP, _) => {
                    let types = [self.take(1).await?[0], self.take(1).await?[0]];
                    Value::Map(types, self.items(&types, depth).await?)
                }
                (SET | LIST, _) => {
                    let item = self.take(1).await?[0];
                    Value::Items([ty, item], self.items(&[item], depth).await?)
                }
                _ => return Err(malformed("the answer holds a type that Thrift does not have")),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_reply(fields: &Struct) -> Vec<u8> {
        let mut bytes = call("m", fields);
        bytes[3] = REPLY as u8;
        bytes
    }

    #[tokio::test]
    async fn every_type_goes_back_as_it_came_and_no_cut_passes_for_a_reply() {
        let numbers = [(BOOL, 1), (BYTE, -2), (I16, -300), (I32, i32::MIN.into()), (DOUBLE, -1), (I64, 7)];
        let numbers =
            (1..).zip(numbers).fold(Struct::default(), |it, (id, (ty, n))| it.with(id, Value::Number(ty, n)));
        let fields = Struct::of(Parameters::from([(b"k".into(), vec![0xFF])]))
            .with(-1, Value::list([numbers]))
            .with(28, Value::Items([SET, I64], Vec::new()));
        let bytes = as_reply(&fields);

        assert_eq!(reply(&mut bytes.clone(), "m").await.unwrap(), Ok(fields));
        for length in 0..bytes.len() {
            assert!(reply(&mut bytes[..length].to_vec(), "m").await.is_err());
        }
    }

    #[tokio::test]
    async fn a_damaged_reply_is_an_error() {
        let deep = (0..100).fold(Struct::default(), |inner, _| Struct::of(inner));
        let mut huge = as_reply(&Struct::of("x"));
        huge[16] = 0x7F;
        for mut bytes in [as_reply(&deep), huge, b"HTTP/1.1 400 Bad Request".to_vec()] {
            assert_eq!(reply(&mut bytes, "m").await.unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}

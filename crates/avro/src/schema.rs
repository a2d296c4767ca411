//! Avro schemas, with Iceberg's field ids and with named types resolved.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use serde_json::{Map, Value};

use crate::damage::{Damage, Result};
use crate::limits::{MAX_SCHEMA_BYTES, MAX_SCHEMA_DEPTH, MAX_SCHEMA_TYPES};

#[derive(Debug, PartialEq)]
pub(crate) struct Type {
    pub(crate) kind: Kind,
    /// Whatever else the JSON says, such as `logicalType`.
    pub(crate) attributes: Map<String, Value>,
    /// The types in this one, itself included.
    types: usize,
    depth: usize,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    /// A `fixed` in [`Dialect::Java`].
    PrefixedFixed(usize),
    Enum,
    Array(Arc<Type>),
    Map(Arc<Type>),
    Union(Vec<Arc<Type>>),
    Record(Vec<Field>),
}

/// How a partition value of Iceberg's type `fixed` is encoded. The schema is the same either way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// As Avro specifies.
    #[default]
    Standard,
    /// With its length in front, as Iceberg Java 1.12 writes it. That length makes the encoding
    /// check itself, so it is tried first: the standard one can misread such a file without an error.
    Java,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) id: Option<i32>,
    pub(crate) ty: Arc<Type>,
}

impl Type {
    pub(crate) fn parse(json: &[u8], dialect: Dialect) -> Result<Arc<Self>> {
        if json.len() > MAX_SCHEMA_BYTES {
            return Err(Damage::over_limit("the size of the Avro schema", MAX_SCHEMA_BYTES));
        }
        Names { dialect, ..Names::default() }.parse(&serde_json::from_slice(json).map_err(bad_schema)?, "")
    }

    /// The type without its union with null.
    pub(crate) fn non_null(&self) -> &Self {
        match &self.kind {
            Kind::Union(branches) => match &branches[..] {
                [null, ty] | [ty, null] if null.kind == Kind::Null => ty,
                _ => self,
            },
            _ => self,
        }
    }

    /// Whether the dialects differ for this type, which was parsed in [`Dialect::Java`].
    pub(crate) fn has_prefixed_fixed(&self) -> bool {
        match &self.kind {
            Kind::PrefixedFixed(_) => true,
            Kind::Union(branches) => branches.iter().any(|branch| branch.has_prefixed_fixed()),
            Kind::Record(fields) => fields.iter().any(|field| field.ty.has_prefixed_fixed()),
            _ => false,
        }
    }

    pub(crate) fn logical_type(&self) -> Option<&str> {
        self.attributes.get("logicalType")?.as_str()
    }

    fn new(kind: Kind, attributes: Map<String, Value>) -> Result<Arc<Self>> {
        let children: Vec<&Arc<Self>> = match &kind {
            Kind::Array(child) | Kind::Map(child) => vec![child],
            Kind::Union(branches) => branches.iter().collect(),
            Kind::Record(fields) => fields.iter().map(|field| &field.ty).collect(),
            _ => Vec::new(),
        };
        let types = children.iter().fold(1_usize, |sum, child| sum.saturating_add(child.types));
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        if types > MAX_SCHEMA_TYPES {
            Err(Damage::over_limit("the number of types in the Avro schema", MAX_SCHEMA_TYPES))
        } else if depth > MAX_SCHEMA_DEPTH {
            Err(Damage::over_limit("the depth of the Avro schema", MAX_SCHEMA_DEPTH))
        } else {
            Ok(Arc::new(Self { kind, attributes, types, depth }))
        }
    }
}

#[derive(Default)]
struct Names {
    /// The named types that are complete so far. One that refers to itself is therefore not found.
    complete: HashMap<String, Arc<Type>>,
    dialect: Dialect,
    is_in_partition: bool,
}

impl Names {
    /// `serde_json` has bounded the depth of `json`, and so that of this recursion.
    fn parse(&mut self, json: &Value, namespace: &str) -> Result<Arc<Type>> {
        match json {
            Value::String(name) => self.by_name(name, namespace, Map::new()),
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace));
                Type::new(Kind::Union(branches.collect::<Result<_>>()?), Map::new())
            }
            Value::Object(object) => self.parse_object(object, namespace),
            _ => Err(bad_schema("a type is missing")),
        }
    }

    fn parse_object(&mut self, object: &Map<String, Value>, namespace: &str) -> Result<Arc<Type>> {
        const STRUCTURE: [&str; 8] =
            ["type", "name", "namespace", "aliases", "fields", "items", "values", "size"];
        let get = |key| object.get(key).unwrap_or(&Value::Null);
        let attributes = object.iter().filter(|(key, _)| !STRUCTURE.contains(&key.as_str()));
        let attributes = attributes.map(|(key, value)| (key.clone(), value.clone())).collect();
        let name =
            full_name(get("name").as_str().unwrap_or(""), get("namespace").as_str().unwrap_or(namespace))?;
        let kind = match get("type").as_str() {
            None => return self.parse(get("type"), namespace),
            Some("array") => return Type::new(Kind::Array(self.parse(get("items"), namespace)?), attributes),
            Some("map") => return Type::new(Kind::Map(self.parse(get("values"), namespace)?), attributes),
            Some("enum") => Kind::Enum,
            Some("fixed") => {
                let size = get("size").as_u64().and_then(|size| usize::try_from(size).ok());
                let size = size.ok_or_else(|| bad_schema("a fixed type has no size"))?;
                let is_prefixed =
                    self.dialect == Dialect::Java && self.is_in_partition && get("logicalType").is_null();
                if is_prefixed { Kind::PrefixedFixed(size) } else { Kind::Fixed(size) }
            }
            Some("record" | "error") => {
                let fields = get("fields").as_array().ok_or_else(|| bad_schema("a record has no fields"))?;
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                Kind::Record(
                    fields.iter().map(|field| self.parse_field(field, namespace)).collect::<Result<_>>()?,
                )
            }
            Some(other) => return self.by_name(other, namespace, attributes),
        };
        let ty = Type::new(kind, attributes)?;
        self.complete.insert(name, Arc::clone(&ty));
        Ok(ty)
    }

    fn parse_field(&mut self, json: &Value, namespace: &str) -> Result<Field> {
        let name = json["name"].as_str().ok_or_else(|| bad_schema("a field has no name"))?;
        let bad_id = || bad_schema(format_args!("the field-id of {name:.80?} is not an int"));
        let id = match &json["field-id"] {
            Value::Null => None,
            Value::String(id) => Some(id.parse().map_err(|_| bad_id())?),
            id => Some(id.as_i64().and_then(|id| i32::try_from(id).ok()).ok_or_else(bad_id)?),
        };
        let was_in_partition = self.is_in_partition;
        self.is_in_partition |= id == Some(102);
        let ty = self.parse(&json["type"], namespace)?;
        self.is_in_partition = was_in_partition;
        Ok(Field { name: name.to_owned(), id, ty })
    }

    fn by_name(&self, name: &str, namespace: &str, attributes: Map<String, Value>) -> Result<Arc<Type>> {
        let kind = match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            _ => {
                let named =
                    self.complete.get(&full_name(name, namespace)?).or_else(|| self.complete.get(name));
                let unknown = || bad_schema(format_args!("the type {name:?} is unknown or recursive"));
                return named.cloned().ok_or_else(unknown);
            }
        };
        Type::new(kind, attributes)
    }
}

fn full_name(name: &str, namespace: &str) -> Result<String> {
    // Every type inherits the namespace, so a long one would be copied thousands of times.
    const MAX_NAME_BYTES: usize = 1024;
    if name.len() + namespace.len() > MAX_NAME_BYTES {
        return Err(Damage::over_limit("the length of an Avro type's name", MAX_NAME_BYTES));
    }
    Ok(if namespace.is_empty() || name.contains('.') {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    })
}

fn bad_schema(cause: impl std::fmt::Display) -> Damage {
    Damage::new(format_args!("the Avro schema is not valid: {cause}"))
}

/// What was compiled from the schemas seen last. Parsing one costs more than decoding a small manifest.
pub(crate) struct SchemaCache<T>(RwLock<Vec<Cached<T>>>);

type Cached<T> = (Box<[u8]>, Arc<T>);

impl<T> SchemaCache<T> {
    const CAPACITY: usize = 32;

    pub(crate) const fn new() -> Self {
        Self(RwLock::new(Vec::new()))
    }

    pub(crate) fn get(&self, json: &[u8], compile: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let cached = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, compiled)) = cached.iter().rfind(|(key, _)| **key == *json) {
            return Ok(Arc::clone(compiled));
        }
        drop(cached);
        let compiled = Arc::new(compile()?);
        let mut cached = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if cached.len() == Self::CAPACITY {
            cached.remove(0);
        }
        cached.push((json.into(), Arc::clone(&compiled)));
        Ok(compiled)
    }
}

//! Compiles a file's schema into steps that take some fields and skip the rest.

use super::skip::Skip;
use crate::cursor::Cursor;
use crate::damage::{Damage, Result};
use crate::schema::{Field, Kind, Type};

/// A field to take from a record.
pub(crate) struct Wanted {
    pub(crate) id: i32,
    /// Its name in the specification, then any older one. Only for a record without field ids.
    pub(crate) names: &'static [&'static str],
    pub(crate) shape: Shape,
    pub(crate) required: bool,
}

impl Wanted {
    pub(crate) const fn required(id: i32, names: &'static [&'static str], shape: Shape) -> Self {
        Self { id, names, shape, required: true }
    }

    pub(crate) const fn optional(id: i32, names: &'static [&'static str], shape: Shape) -> Self {
        Self { id, names, shape, required: false }
    }
}

/// The type of a wanted field, and its place in the [`Row`]. Any of them may be in a union with null.
pub(crate) enum Shape {
    Long(usize),
    /// Among the longs, as 0 or not.
    Boolean(usize),
    Bytes(usize),
    /// Among the bytes, still encoded.
    Array(usize),
    Record(&'static [Wanted]),
}

/// The taken fields of one record. Null and absent fields are `None`.
pub(crate) struct Row<'a, const LONGS: usize, const BYTES: usize> {
    pub(crate) longs: [Option<i64>; LONGS],
    pub(crate) bytes: [Option<&'a [u8]>; BYTES],
}

#[derive(Debug, Default)]
pub(crate) struct Projection(Vec<Step>);

#[derive(Debug)]
enum Step {
    Skip(Skip),
    Long(usize),
    Bytes(usize),
    Encoded(usize, Skip),
    Union(Vec<Projection>),
}

impl Projection {
    /// `what` names the kind of file, for errors.
    pub(crate) fn compile(schema: &Type, wanted: &[Wanted], what: &str) -> Result<Self> {
        let mut projection = Self::default();
        let compiled = match &schema.kind {
            Kind::Record(fields) => projection.push_record(fields, wanted),
            _ => Err(Damage::new("its schema is not a record")),
        };
        compiled.map_err(|cause| Damage::new(format_args!("the file is not {what}: {cause}")))?;
        Ok(projection)
    }

    /// Like [`compile`](Self::compile), for a record that may be in a union with null.
    pub(crate) fn of_optional(schema: &Type, wanted: &[Wanted], what: &str) -> Result<Self> {
        let Kind::Union(branches) = &schema.kind else { return Self::compile(schema, wanted, what) };
        let compile = |ty: &std::sync::Arc<Type>| match ty.kind {
            Kind::Null => Ok(Self::default()),
            _ => Self::compile(ty, wanted, what),
        };
        Ok(Self(vec![Step::Union(branches.iter().map(compile).collect::<Result<_>>()?)]))
    }

    fn push_record(&mut self, fields: &[Field], wanted: &[Wanted]) -> Result<()> {
        let has_ids = fields.iter().any(|field| field.id.is_some());
        let is_match = |field: &Field, wanted: &Wanted| match has_ids {
            true => field.id == Some(wanted.id),
            false => wanted.names.contains(&field.name.as_str()),
        };
        for wanted in wanted {
            match fields.iter().filter(|field| is_match(field, wanted)).count() {
                0 if wanted.required => return Err(bad_field(wanted, "is missing")),
                0 | 1 => {}
                _ => return Err(bad_field(wanted, "is there twice")),
            }
        }
        for field in fields {
            match (wanted.iter().find(|wanted| is_match(field, wanted)), self.0.last_mut()) {
                (Some(wanted), _) => self.push_wanted(&field.ty, wanted)?,
                (None, Some(Step::Skip(skip))) => skip.push(&field.ty),
                (None, _) => self.0.push(Step::Skip(Skip::of(&field.ty))),
            }
        }
        Ok(())
    }

    fn push_wanted(&mut self, ty: &Type, wanted: &Wanted) -> Result<()> {
        match (&ty.kind, &wanted.shape) {
            (Kind::Null, _) => {}
            (Kind::Int | Kind::Long, Shape::Long(place)) | (Kind::Boolean, Shape::Boolean(place)) => {
                self.0.push(Step::Long(*place))
            }
            (Kind::Array(_), Shape::Array(place)) => self.0.push(Step::Encoded(*place, Skip::of(ty))),
            (Kind::Bytes | Kind::String, Shape::Bytes(place)) => self.0.push(Step::Bytes(*place)),
            (Kind::Record(fields), Shape::Record(wanted)) => self.push_record(fields, wanted)?,
            (Kind::Union(branches), _) => {
                let mut projections = Vec::new();
                for branch in branches {
                    let mut projection = Self::default();
                    projection.push_wanted(branch, wanted)?;
                    projections.push(projection);
                }
                self.0.push(Step::Union(projections));
            }
            _ => return Err(bad_field(wanted, "has the wrong type")),
        }
        Ok(())
    }

    /// Reads one record. The row must have room for every place in the wanted fields.
    #[inline]
    pub(crate) fn read<'a, const LONGS: usize, const BYTES: usize>(
        &self,
        cursor: &mut Cursor<'a>,
    ) -> Result<Row<'a, LONGS, BYTES>> {
        let mut row = Row { longs: [None; LONGS], bytes: [None; BYTES] };
        self.fill(cursor, &mut row.longs, &mut row.bytes)?;
        Ok(row)
    }

    fn fill<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        longs: &mut [Option<i64>],
        bytes: &mut [Option<&'a [u8]>],
    ) -> Result<()> {
        for step in &self.0 {
            match step {
                Step::Skip(skip) => skip.run(cursor)?,
                Step::Long(place) => longs[*place] = Some(cursor.long()?),
                Step::Bytes(place) => bytes[*place] = Some(cursor.bytes()?),
                Step::Encoded(place, skip) => bytes[*place] = Some(skip.take(cursor)?),
                Step::Union(branches) => cursor.branch(branches)?.fill(cursor, longs, bytes)?,
            }
        }
        Ok(())
    }
}

fn bad_field(wanted: &Wanted, problem: &str) -> Damage {
    Damage::new(format_args!("the field {} (id {}) {problem}", wanted.names[0], wanted.id))
}

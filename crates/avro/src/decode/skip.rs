//! Steps over values without looking at them.

use crate::cursor::Cursor;
use crate::damage::{Damage, Result};
use crate::schema::{Kind, Type};

/// How to step over a run of values.
#[derive(Debug, Default)]
pub(crate) struct Skip(Vec<Step>);

#[derive(Debug)]
struct Step {
    /// Its index, if the value is in a union with null. Most of a manifest's fields are, and a step or a call
    /// for each union would cost as much as the skipping.
    null: Option<usize>,
    value: Value,
}

#[derive(Debug)]
enum Value {
    Longs(usize),
    Bytes,
    Fixed(usize),
    PrefixedFixed(usize),
    Union(Vec<Skip>),
    /// An array whose items are this many numbers, as in `value_counts` and `split_offsets`.
    LongArray(usize),
    /// An array of an `int` and a `bytes`.
    BoundsArray,
    Array(Skip),
}

impl Skip {
    pub(crate) fn of(ty: &Type) -> Self {
        let mut skip = Self::default();
        skip.push(ty);
        skip
    }

    /// Whether the values take no bytes.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn push(&mut self, ty: &Type) {
        let value = match &ty.kind {
            Kind::Null | Kind::Fixed(0) => return,
            Kind::Record(fields) => return fields.iter().for_each(|field| self.push(&field.ty)),
            Kind::Int | Kind::Long | Kind::Enum => Value::Longs(1),
            Kind::Boolean => Value::Fixed(1),
            Kind::Float => Value::Fixed(4),
            Kind::Double => Value::Fixed(8),
            Kind::Fixed(size) => Value::Fixed(*size),
            Kind::PrefixedFixed(size) => Value::PrefixedFixed(*size),
            Kind::Bytes | Kind::String => Value::Bytes,
            Kind::Union(branches) => {
                let branches: Vec<_> = branches.iter().map(|branch| Self::of(branch)).collect();
                match Vec::from_iter(branches.iter().map(|branch| &branch.0[..]))[..] {
                    [[], [Step { null: None, .. }]] | [[Step { null: None, .. }], []] => {
                        let null = branches.iter().position(Self::is_empty);
                        let steps = branches.into_iter().flat_map(|branch| branch.0);
                        return self.0.extend(steps.map(|step| Step { null, ..step }));
                    }
                    _ => Value::Union(branches),
                }
            }
            Kind::Array(item) => {
                let item = Self::of(item);
                match Vec::from_iter(item.0.iter().map(|step| (step.null, &step.value)))[..] {
                    [(None, Value::Longs(count))] => Value::LongArray(*count),
                    [(None, Value::Longs(1)), (None, Value::Bytes)] => Value::BoundsArray,
                    _ => Value::Array(item),
                }
            }
            Kind::Map(value) => {
                let mut item = Self(vec![Step { null: None, value: Value::Bytes }]);
                item.push(value);
                Value::Array(item)
            }
        };
        match (self.0.last_mut(), value) {
            (Some(Step { null: None, value: Value::Longs(count) }), Value::Longs(more)) => *count += more,
            (_, value) => self.0.push(Step { null: None, value }),
        }
    }

    /// The bytes that [`run`](Self::run) steps over.
    pub(crate) fn take<'a>(&self, cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
        let start = cursor.0;
        self.run(cursor)?;
        Ok(&start[..start.len() - cursor.0.len()])
    }

    #[inline]
    pub(crate) fn run(&self, cursor: &mut Cursor<'_>) -> Result<()> {
        *cursor = self.after(*cursor)?;
        Ok(())
    }

    /// Takes the cursor by value, which keeps it in registers.
    fn after<'a>(&self, mut cursor: Cursor<'a>) -> Result<Cursor<'a>> {
        for Step { null, value } in &self.0 {
            if let Some(null) = null
                && cursor.branch(&[0, 1])? == null
            {
                continue;
            }
            match value {
                Value::Longs(count) => cursor.skip_longs(*count)?,
                Value::Bytes => drop(cursor.bytes()?),
                Value::Fixed(size) => drop(cursor.fixed(*size)?),
                Value::PrefixedFixed(size) => {
                    if cursor.bytes()?.len() != *size {
                        return Err(Damage::new("a fixed value has the wrong length"));
                    }
                }
                Value::Union(branches) => cursor = cursor.branch(branches)?.after(cursor)?,
                Value::LongArray(width) => {
                    while let count @ 1.. = cursor.block_count(false)? {
                        cursor.skip_longs(count.saturating_mul(*width))?;
                    }
                }
                Value::BoundsArray => {
                    while let count @ 1.. = cursor.block_count(false)? {
                        cursor.skip_bounds(count)?;
                    }
                }
                Value::Array(item) if item.is_empty() => while cursor.block_count(true)? > 0 {},
                Value::Array(item) => {
                    while let count @ 1.. = cursor.block_count(false)? {
                        cursor = (0..count).try_fold(cursor, |cursor, _| item.after(cursor))?;
                    }
                }
            }
        }
        Ok(cursor)
    }
}

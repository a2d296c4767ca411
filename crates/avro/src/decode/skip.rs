//! Steps over values without looking at them.

use crate::cursor::Cursor;
use crate::damage::{Damage, Result};
use crate::schema::{Kind, Type};

/// How to step over a run of values.
#[derive(Debug, Default)]
pub(crate) struct Skip(Vec<Step>);

#[derive(Debug)]
enum Step {
    Longs(usize),
    Bytes,
    Fixed(usize),
    PrefixedFixed(usize),
    Union(Vec<Skip>),
    /// A union of null, which has this index, and a type that takes just the next step.
    Optional(usize),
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
        let step = match &ty.kind {
            Kind::Null | Kind::Fixed(0) => return,
            Kind::Record(fields) => return fields.iter().for_each(|field| self.push(&field.ty)),
            Kind::Int | Kind::Long | Kind::Enum => Step::Longs(1),
            Kind::Boolean => Step::Fixed(1),
            Kind::Float => Step::Fixed(4),
            Kind::Double => Step::Fixed(8),
            Kind::Fixed(size) => Step::Fixed(*size),
            Kind::PrefixedFixed(size) => Step::PrefixedFixed(*size),
            Kind::Bytes | Kind::String => Step::Bytes,
            Kind::Union(branches) => {
                let branches: Vec<_> = branches.iter().map(|branch| Self::of(branch)).collect();
                match Vec::from_iter(branches.iter().map(|branch| branch.0.len()))[..] {
                    // Most of a manifest's fields. A call for each would cost as much as the skipping.
                    [0, 1] | [1, 0] => {
                        self.0.push(Step::Optional(usize::from(branches[1].is_empty())));
                        return self.0.extend(branches.into_iter().flat_map(|branch| branch.0));
                    }
                    _ => Step::Union(branches),
                }
            }
            Kind::Array(item) => {
                let item = Self::of(item);
                match item.0[..] {
                    [Step::Longs(count)] => Step::LongArray(count),
                    [Step::Longs(1), Step::Bytes] => Step::BoundsArray,
                    _ => Step::Array(item),
                }
            }
            Kind::Map(value) => {
                let mut item = Self(vec![Step::Bytes]);
                item.push(value);
                Step::Array(item)
            }
        };
        match (&mut self.0[..], step) {
            ([.., Step::Optional(_), _], step) => self.0.push(step),
            ([.., Step::Longs(count)], Step::Longs(more)) => *count += more,
            (_, step) => self.0.push(step),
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
        let mut steps = self.0.iter();
        while let Some(step) = steps.next() {
            match step {
                Step::Optional(null) => {
                    if *cursor.branch(&[0, 1])? == *null {
                        steps.next();
                    }
                }
                Step::Longs(count) => cursor.skip_longs(*count)?,
                Step::Bytes => drop(cursor.bytes()?),
                Step::Fixed(size) => drop(cursor.fixed(*size)?),
                Step::PrefixedFixed(size) => {
                    if cursor.bytes()?.len() != *size {
                        return Err(Damage::new("a fixed value has the wrong length"));
                    }
                }
                Step::Union(branches) => cursor = cursor.branch(branches)?.after(cursor)?,
                Step::LongArray(width) => {
                    while let count @ 1.. = cursor.block_count(false)? {
                        cursor.skip_longs(count.saturating_mul(*width))?;
                    }
                }
                Step::BoundsArray => {
                    while let count @ 1.. = cursor.block_count(false)? {
                        cursor.skip_bounds(count)?;
                    }
                }
                Step::Array(item) if item.is_empty() => while cursor.block_count(true)? > 0 {},
                Step::Array(item) => {
                    while let count @ 1.. = cursor.block_count(false)? {
                        cursor = (0..count).try_fold(cursor, |cursor, _| item.after(cursor))?;
                    }
                }
            }
        }
        Ok(cursor)
    }
}

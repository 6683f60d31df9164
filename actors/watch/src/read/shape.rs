//! Which fields of an object to keep, and how large they may be.

use super::json::JsonStream;
use elasti_crds::BadField;
use std::{io, io::Write};

/// How deeply a kept value may nest. serde_json gives up at 128.
const MAX_DEPTH: usize = 64;

/// A field to keep. A shape is a list of these.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    name: &'static str,
    /// The fields to keep of it, or of each of its items. With none, all of it is kept.
    inner: Option<&'static [Field]>,
    limit: Option<Size>,
}

/// Keeps all of a field.
pub const fn whole(name: &'static str) -> Field {
    Field {
        name,
        inner: None,
        limit: None,
    }
}

/// Keeps some fields of a map, or of each map in a list.
pub const fn fields(name: &'static str, inner: &'static [Field]) -> Field {
    Field {
        name,
        inner: Some(inner),
        limit: None,
    }
}

impl Field {
    /// Makes it null if what would be kept is larger than this. Every field whose size the API
    /// server does not limit must have such a limit, or be inside one that has.
    pub const fn at_most(self, kibibytes: usize, values: usize) -> Self {
        let limit = Size {
            bytes: kibibytes << 10,
            values,
        };
        Self {
            limit: Some(limit),
            ..self
        }
    }
}

/// An amount of JSON.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub(crate) bytes: usize,
    /// Fields and list items.
    pub(crate) values: usize,
}

/// A field that was over its limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Oversized {
    pub(crate) name: &'static str,
    limit: Size,
}

impl Oversized {
    pub(crate) fn error(&self) -> BadField {
        let problem = format!(
            "is over the limit of {} KiB, {} fields and list items, or {MAX_DEPTH} levels; make it smaller",
            self.limit.bytes >> 10,
            self.limit.values
        );
        BadField::new(self.name, problem)
    }
}

/// What is left of an object.
#[derive(Default)]
pub struct Pruned {
    json: Vec<u8>,
    values: usize,
    pub(crate) oversized: Vec<Oversized>,
    /// The size at which the innermost limited field is over its limit.
    ceiling: Option<Size>,
    /// That has happened, and nothing more of that field is kept.
    is_over: bool,
}

impl Pruned {
    /// Reads the next value of a stream.
    pub(super) async fn read(stream: &mut JsonStream, shape: &'static [Field]) -> io::Result<Self> {
        let mut pruned = Self::default();
        pruned.copy_map(stream, shape).await?;
        Ok(pruned)
    }

    /// Decodes it.
    pub fn decode<T: serde::de::DeserializeOwned>(&self) -> kube::Result<T> {
        serde_json::from_slice(&self.json).map_err(kube::Error::SerdeError)
    }

    pub(crate) fn size(&self) -> Size {
        Size {
            bytes: self.json.len(),
            values: self.values,
        }
    }

    /// Whatever is not a map becomes null.
    async fn copy_map(
        &mut self,
        stream: &mut JsonStream,
        shape: &'static [Field],
    ) -> io::Result<()> {
        if !stream.take(b'{').await? {
            self.push(b"null");
            return stream.skip().await;
        }
        self.push(b"{");
        let mut comma = "";
        while let Some(key) = stream.key().await? {
            match shape.iter().find(|field| field.name.as_bytes() == key) {
                Some(field) if !self.is_over => {
                    write!(self.json, "{comma}\"{}\":", field.name)?;
                    comma = ",";
                    Box::pin(self.copy_limited(stream, field)).await?;
                }
                _ => stream.skip().await?,
            }
        }
        self.push(b"}");
        Ok(())
    }

    async fn copy_limited(&mut self, stream: &mut JsonStream, field: &Field) -> io::Result<()> {
        let Some(limit) = field.limit else {
            return self.copy(stream, field).await;
        };
        let start = self.size();
        let outer = self.ceiling.replace(Size {
            bytes: start.bytes + limit.bytes,
            values: start.values + limit.values,
        });
        self.copy(stream, field).await?;
        self.ceiling = outer;

        if std::mem::take(&mut self.is_over) {
            self.json.truncate(start.bytes);
            self.values = start.values;
            self.push(b"null");
            self.oversized.push(Oversized {
                name: field.name,
                limit,
            });
        }
        self.count(0);
        Ok(())
    }

    async fn copy(&mut self, stream: &mut JsonStream, field: &Field) -> io::Result<()> {
        let Some(inner) = field.inner else {
            let tally = stream.value(|bytes| self.push(bytes)).await?;
            self.is_over |= tally.depth > MAX_DEPTH;
            self.count(tally.values);
            return Ok(());
        };

        self.count(1);
        if !stream.take(b'[').await? {
            return self.copy_map(stream, inner).await;
        }
        self.push(b"[");
        let mut comma = "";
        while !stream.take(b']').await? {
            self.push(comma.as_bytes());
            comma = ",";
            self.count(1);
            self.copy_map(stream, inner).await?;
        }
        self.push(b"]");
        Ok(())
    }

    fn push(&mut self, bytes: &[u8]) {
        let length = self.json.len() + bytes.len();
        self.is_over |= self.ceiling.is_some_and(|ceiling| length > ceiling.bytes);
        if !self.is_over {
            self.json.extend_from_slice(bytes);
        }
    }

    fn count(&mut self, values: usize) {
        self.values += values;
        self.is_over |= self
            .ceiling
            .is_some_and(|ceiling| self.values > ceiling.values || self.json.len() > ceiling.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::{
        FutureExt,
        io::{BufReader, Cursor},
    };
    use proptest::{
        collection::{btree_map, vec},
        prelude::*,
        test_runner::RngSeed,
    };
    use serde_json::{Value, json};

    const SHAPE: &[Field] = &[
        whole("a"),
        fields("b", &[whole("a"), fields("b", &[whole("c")])]),
    ];

    fn prune(text: String, shape: &'static [Field], piece: usize) -> Pruned {
        let mut stream = JsonStream::new(BufReader::with_capacity(piece, Cursor::new(text)));
        Pruned::read(&mut stream, shape)
            .now_or_never()
            .unwrap()
            .unwrap()
    }

    /// The same for a value that has been decoded whole.
    fn expected(value: &Value, shape: &[Field]) -> Value {
        let kept = |field: &Field| {
            let kept = match (field.inner, value.get(field.name)?) {
                (None, all) => all.clone(),
                (Some(inner), Value::Array(items)) => {
                    items.iter().map(|item| expected(item, inner)).collect()
                }
                (Some(inner), map) => expected(map, inner),
            };
            Some((field.name, kept))
        };
        if value.is_object() {
            shape.iter().filter_map(kept).collect()
        } else {
            Value::Null
        }
    }

    fn any_map() -> impl Strategy<Value = Value> {
        let map =
            |values| btree_map(r#"[abc]|[d"\\}]{2}"#, values, 0..4).prop_map(Value::from_iter);
        let scalar = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            r#"[a"\\{}\[\],: é\n]{0,6}"#.prop_map(Value::from),
        ];
        let nested = scalar.prop_recursive(4, 40, 4, move |inner| {
            prop_oneof![vec(inner.clone(), 0..4).prop_map(Value::from), map(inner)]
        });
        map(nested.boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_kept_does_not_depend_on_spacing_or_on_how_it_arrives(
            object in any_map(),
            pretty: bool,
            piece in 1..20_usize,
        ) {
            let text = if pretty { format!("{object:#}") } else { object.to_string() };
            let kept: Value = prune(text, SHAPE, piece).decode().unwrap();
            prop_assert_eq!(kept, expected(&object, SHAPE));
        }
    }

    #[test]
    fn a_field_over_any_limit_is_null_and_is_never_held_whole() {
        const LIMITED: &[Field] = &[fields("a", &[whole("a")]).at_most(1, 100), whole("b")];
        let deep = (0..70).fold(json!(1), |inner, _| json!([inner]));
        for large in [
            json!({"a": "x".repeat(100_000)}),
            json!({"a": vec![0; 200]}),
            json!(vec![json!({}); 100_000]),
            json!({"a": deep}),
        ] {
            let object = json!({"a": large, "ab": "x".repeat(100_000), "b": 1});
            let pruned = prune(object.to_string(), LIMITED, 512);
            assert_eq!(
                pruned.decode::<Value>().unwrap(),
                json!({"a": null, "b": 1})
            );
            assert!(
                pruned.oversized[0]
                    .error()
                    .to_string()
                    .starts_with("a is over the limit of 1 KiB, 100")
            );
            assert!(pruned.json.capacity() < 4096);
        }
    }
}

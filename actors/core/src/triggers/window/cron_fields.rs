//! Rewrites five cron fields as plain lists of numbers.
//!
//! croner and KubeElasti's robfig/cron read steps and `?` differently, but agree on lists. This
//! also refuses croner's extensions, such as `L` and `#`, as KubeElasti does.

/// The values that one field allows.
struct Field {
    min: usize,
    max: usize,
    /// The names of its values, from `min` up.
    names: &'static [&'static str],
}

const FIELDS: [Field; 5] = [
    Field {
        min: 0,
        max: 59,
        names: &[],
    },
    Field {
        min: 0,
        max: 23,
        names: &[],
    },
    Field {
        min: 1,
        max: 31,
        names: &[],
    },
    Field {
        min: 1,
        max: 12,
        names: &[
            "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
        ],
    },
    Field {
        min: 0,
        max: 6,
        names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
    },
];

/// The schedule as one pattern for croner, unless it is invalid.
pub(super) fn expand(texts: &[&str]) -> Option<String> {
    if texts.len() != FIELDS.len() {
        return None;
    }
    let lists = FIELDS
        .iter()
        .zip(texts)
        .map(|(field, text)| field.expand(text));
    Some(lists.collect::<Option<Vec<String>>>()?.join(" "))
}

impl Field {
    fn expand(&self, text: &str) -> Option<String> {
        let mut values = Vec::new();
        let mut unrestricted = false;

        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (range, step) = match item.split_once('/') {
                Some((range, step)) => (range, Some(step.parse::<usize>().ok()?)),
                None => (item, None),
            };
            let is_wildcard = matches!(range, "*" | "?");
            let range = match range.split_once('-') {
                _ if is_wildcard => self.min..=self.max,
                Some((first, last)) => self.value(first)?..=self.value(last)?,
                // `5/10` means every tenth value from 5.
                None if step.is_some() => self.value(range)?..=self.max,
                None => self.value(range)?..=self.value(range)?,
            };
            let step = step.unwrap_or(1);
            if range.is_empty() || step == 0 {
                return None;
            }
            // Day and weekday are ORed unless one of them is unrestricted, which `*/2` is not.
            unrestricted |= is_wildcard && step == 1;
            values.extend(range.step_by(step).map(|value| value.to_string()));
        }

        if unrestricted {
            Some("*".into())
        } else {
            (!values.is_empty()).then(|| values.join(","))
        }
    }

    fn value(&self, text: &str) -> Option<usize> {
        let value = match self
            .names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(text))
        {
            Some(index) => self.min + index,
            None => text.parse().ok()?,
        };
        (self.min..=self.max).contains(&value).then_some(value)
    }
}

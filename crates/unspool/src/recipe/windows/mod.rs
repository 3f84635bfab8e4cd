//! Windows of steps, and whole episodes. Values are picked as they are stored, and only then decoded.

mod lists;
mod projection;
mod runs;
mod source;
mod steps;
mod table;

use std::any::Any;
use std::sync::Arc;

use lists::Lists;
use projection::{Input, Output, Pick, Projection, STEP, VALID, is_geometry, with_steps};
use source::Windows;

use super::cached::Columns;
use super::{Recipe, own_form, schema_of};
use crate::access::AnySource;
use crate::error::{Error, Result};
use crate::hash;
use crate::index::Progress;
use crate::limits::Limits;
use crate::pass_cache::Numbers;
use crate::schema::Field;

/// A field, and the steps that it gives, counted from a record's own. `None` is the whole episode.
pub type Offsets = (String, Option<Vec<i64>>);

/// What the source's records are, and what is made of them.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    WindowsOfEpisodes,
    WindowsOfRuns,
    EpisodesOfRuns,
}

/// How each field of the source is taken.
struct Picking {
    source: AnySource,
    kind: Kind,
    /// The key of the runs, if they are made episodes.
    by: Vec<String>,
    named: Vec<(String, Option<Arc<[i64]>>)>,
    /// Of a source of episodes.
    lists: Option<Lists>,
    limits: Limits,
}

/// What does not depend on the selected fields.
struct Episodes {
    picking: Picking,
    /// The steps of each.
    counts: Arc<Numbers>,
    cached: Columns,
    /// Of the counts and the offsets.
    fingerprint: u64,
}

impl Picking {
    fn offsets(&self, name: &str) -> Option<&Option<Arc<[i64]>>> {
        self.named.iter().find(|it| it.0 == name).map(|it| &it.1)
    }

    /// The first and last offset of each field. Blocks depend on them, and so does the order.
    fn reaches(&self) -> String {
        let reach = |offsets: &[i64]| Some(format!("{}..{}", offsets.iter().min()?, offsets.iter().max()?));
        let mut all: Vec<String> =
            self.named.iter().map(|it| it.1.as_deref().and_then(reach).unwrap_or("all".to_owned())).collect();
        all.sort_unstable();
        all.dedup();
        all.join(" ")
    }

    fn input(&self, field: Field) -> Result<Input> {
        let is_episode = self.kind == Kind::WindowsOfEpisodes;
        let has_steps =
            field.steps > 0 || self.lists.as_ref().map_or(Ok(false), |it| it.has_steps(&field))?;
        let pick = match self.offsets(&field.name) {
            _ if is_geometry(&field) => {
                if is_episode {
                    Pick::Episode
                } else {
                    Pick::Own
                }
            }
            Some(Some(offsets)) => Pick::Offsets(offsets.clone()),
            Some(None) if is_episode => Pick::Episode,
            None if is_episode && !has_steps => Pick::Episode,
            Some(None) => Pick::All,
            None if self.kind == Kind::EpisodesOfRuns => Pick::All,
            None => Pick::Own,
        };
        Ok(Input { has_steps: is_episode && !matches!(pick, Pick::Episode), field, pick })
    }

    fn whole_projection(&self) -> Result<Projection> {
        let inputs: Vec<Input> = self
            .source
            .schema()
            .fields
            .iter()
            .map(|field| self.input(field.clone()))
            .collect::<Result<_>>()?;
        let outputs = inputs.iter().enumerate().flat_map(|(nth, input)| {
            [Output::Value(nth)]
                .into_iter()
                .chain(matches!(input.pick, Pick::Offsets(_)).then_some(Output::Valid(nth)))
        });
        let outputs = outputs.chain((self.kind != Kind::EpisodesOfRuns).then_some(Output::Step)).collect();
        let projection = Projection::new(inputs, outputs, self.limits)?;
        schema_of(projection.schema.fields.clone(), "Open the data with that field under another name")
            .map(|_| projection)
    }

    fn projection(&self, fields: &[Field]) -> Result<Projection> {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for field in fields {
            if self.by.contains(&field.name) && field.steps == 0 {
                outputs.push(Output::Value(inputs.len()));
                inputs.push(Input { field: field.clone(), pick: Pick::Own, has_steps: false });
                continue;
            }
            let flagged =
                field.name.strip_suffix(VALID).filter(|name| matches!(self.offsets(name), Some(Some(_))));
            let (output, own): (fn(usize) -> Output, _) = match flagged {
                _ if self.kind == Kind::EpisodesOfRuns => (Output::Value, with_steps(field, -1)),
                _ if field.name == STEP => {
                    outputs.push(Output::Step);
                    continue;
                }
                Some(name) => {
                    let own = self.source.field(name)?;
                    let has_bytes = |it: &Field| {
                        own.default.is_none() && (it.steps > 0 || self.kind == Kind::WindowsOfRuns)
                    };
                    (Output::Valid, own.undecoded().filter(has_bytes).unwrap_or(own))
                }
                None if self.source.schema().field(&field.name).is_some() => {
                    (Output::Value, own_form(&self.source, field)?)
                }
                None => (
                    Output::Value,
                    Field { default: field.default.clone(), ..own_form(&self.source, field)? },
                ),
            };
            outputs.push(output(inputs.len()));
            inputs.push(self.input(own)?);
        }
        // The images that they follow are decoded too.
        for nth in 0.. {
            let Some(input) = inputs.get(nth) else { break };
            for lead in input.field.follows.clone() {
                if !inputs.iter().any(|it| it.field.name == lead.name && !it.field.is_undecoded) {
                    inputs.push(self.input(self.source.field(&lead.name)?)?);
                }
            }
        }
        Projection::new(inputs, outputs, self.limits)
    }
}

impl Recipe {
    /// A record for each run of records with one key. Each field gains a first dimension of steps.
    #[doc(hidden)]
    pub fn episodes_watching(&self, by: &[String], watch: Progress<'_>) -> Result<Self> {
        self.check_not_windows("episodes")?;
        let (source, counts) = self.runs(by, watch)?;
        let picking = Picking { by: by.to_vec(), ..self.picking(source, Kind::EpisodesOfRuns, &[]) };
        let projection = picking.whole_projection()?;
        Ok(self.then(
            "episodes",
            by.join(", "),
            self.windows_of(picking, projection, counts, Columns::default())?,
        ))
    }

    /// A record for each step: of records that are episodes or, with `by`, of runs of records with one key.
    #[doc(hidden)]
    pub fn windows_watching(&self, offsets: &[Offsets], by: &[String], watch: Progress<'_>) -> Result<Self> {
        self.check_not_windows("windows")?;
        for (name, offsets) in offsets {
            self.schema().named(name)?;
            if offsets.as_ref().is_some_and(Vec::is_empty) {
                return Err(Error::argument("it has no offsets").in_field(name));
            }
        }
        let runs = match (&**self.source() as &dyn Any).downcast_ref::<Windows>() {
            Some(whole) if by.is_empty() => {
                Some((whole.episodes.picking.source.clone(), whole.episodes.counts.clone()))
            }
            _ => (!by.is_empty()).then(|| self.runs(by, watch)).transpose()?,
        };
        let windows = if let Some((source, counts)) = runs {
            let picking = self.picking(source, Kind::WindowsOfRuns, offsets);
            let projection = picking.whole_projection()?;
            self.windows_of(picking, projection, counts, Columns::default())?
        } else {
            let picking = self.picking(self.source().clone(), Kind::WindowsOfEpisodes, offsets);
            let picking = Picking { lists: Some(Lists::new(&self.reader, offsets, watch)?), ..picking };
            let projection = picking.whole_projection()?;
            let (counts, cached) = steps::pass(&self.reader, &projection, watch)?;
            self.windows_of(picking, projection, counts, cached)?
        };
        let arguments = [by, &[windows.episodes.picking.reaches()]].concat().join(", ");
        Ok(self.then("windows", arguments, windows))
    }

    fn check_not_windows(&self, name: &str) -> Result<()> {
        self.check_not_drawn(name)?;
        if self.reader.operations.has("windows") {
            return Err(Error::argument(format!("{name} cannot come after windows"))
                .remedy("Give windows all offsets at once"));
        }
        Ok(())
    }

    fn picking(&self, source: AnySource, kind: Kind, offsets: &[Offsets]) -> Picking {
        let named =
            offsets.iter().map(|(name, offsets)| (name.clone(), offsets.as_deref().map(Arc::from))).collect();
        Picking { source, kind, by: Vec::new(), named, lists: None, limits: self.reader.limits }
    }

    fn windows_of(
        &self,
        picking: Picking,
        projection: Projection,
        counts: Arc<Numbers>,
        cached: Columns,
    ) -> Result<Windows> {
        let fingerprint =
            hash::seed(&[picking.kind as u64, counts.fingerprint(), hash::text(&picking.reaches())]);
        Windows::new(Arc::new(Episodes { picking, counts, cached, fingerprint }), projection)
    }
}

//! Where the pictures of a batch were placed, for the fields that follow them.

use std::cell::RefCell;
use std::sync::Arc;

use crate::codec::{Placement, View};
use crate::schema::{Field, Fit};

/// The order in which fields are finished, if any follows another.
pub(super) struct Dependencies {
    /// Images that are followed but not asked for. They count on from the fields.
    pub hidden: Vec<Field>,
    /// Each field with those that it follows, which come before it.
    pub order: Vec<(usize, Vec<usize>)>,
}

impl Dependencies {
    pub fn new(fields: &[Field]) -> Option<Self> {
        if !fields.iter().any(|field| !field.follows.is_empty() || follows_itself(field)) {
            return None;
        }
        let mut dependencies = Self { hidden: Vec::new(), order: Vec::new() };
        fields.iter().enumerate().for_each(|(nth, field)| dependencies.add(nth, &field.follows, fields));
        Some(dependencies)
    }

    fn add(&mut self, nth: usize, follows: &[Arc<Field>], fields: &[Field]) {
        if self.order.iter().any(|(known, _)| *known == nth) {
            return;
        }
        let mut leads = Vec::new();
        for lead in follows {
            let is_it = |it: &Field| it.name == lead.name && it.image() == lead.image();
            let at = fields.iter().chain(&self.hidden).position(is_it).unwrap_or_else(|| {
                self.hidden.push(Field::clone(lead));
                fields.len() + self.hidden.len() - 1
            });
            self.add(at, &lead.follows, fields);
            leads.push(at);
        }
        self.order.push((nth, leads));
    }
}

/// Whether its later frames follow the first.
pub(crate) fn follows_itself(field: &Field) -> bool {
    field.steps > 0 && field.image().is_some_and(|image| image.fit == Fit::RandomCrop)
}

/// Those of one field, in order, each with its row and which of that row's pictures it is.
#[derive(Default)]
pub(crate) struct Placements(RefCell<Vec<((usize, usize), Placement)>>);

impl Placements {
    /// That of this picture, or else of the first in its row.
    fn get(&self, (row, nth): (usize, usize)) -> Option<Placement> {
        let all = self.0.borrow();
        let own = all.binary_search_by_key(&(row, nth), |it| it.0);
        let (place, placement) =
            all.get(own.unwrap_or_else(|_| all.partition_point(|it| it.0 < (row, 0))))?;
        (place.0 == row).then(|| placement.clone())
    }
}

/// What one field follows in a batch, and where its own placements go.
#[derive(Clone, Copy)]
pub(crate) struct Following<'a> {
    pub leads: &'a [&'a Placements],
    pub own: &'a Placements,
    pub follows_itself: bool,
}

impl Following<'_> {
    /// From the first lead that this record has.
    pub fn lead(&self, place: (usize, usize)) -> Option<Placement> {
        let own = Some(&self.own).filter(|_| self.follows_itself);
        self.leads.iter().chain(own).find_map(|lead| lead.get(place))
    }
}

/// The same for a codec, which knows only indices into its column.
pub(crate) struct ColumnView<'a> {
    pub following: Following<'a>,
    pub row_of: &'a dyn Fn(usize) -> (usize, usize),
}

impl View for ColumnView<'_> {
    fn lead(&self, index: usize) -> Option<Placement> {
        self.following.lead((self.row_of)(index))
    }

    fn note(&self, index: usize, placement: &Placement) {
        self.following.own.0.borrow_mut().push(((self.row_of)(index), placement.clone()));
    }
}

//! Fields that are made from stored arrays: images from pixels, boxes, keypoints and geometry.

use std::sync::Arc;

use super::Resolver;
use crate::error::{Error, Result};
use crate::schema::{
    Annotation, BoxOrder, Boxes, Channels, Coordinates, DType, Declaration, Derived, Dim, Encoding, Field,
    FieldPlace, Image, Keypoints, Raw, SIDES, VISIBILITY,
};

impl Resolver<'_> {
    /// The image that `declaration` makes of an array. `None` if its source is none, and so holds files.
    pub(super) fn image_of_pixels(
        &self,
        name: &str,
        declaration: &Declaration,
        image: Image,
    ) -> Result<Option<Field>> {
        let (source, steps) = (declaration.source.as_deref().unwrap_or(name), declaration.steps);
        let part = match self.array(name, source, declaration) {
            Ok(part) if part.image().is_none() && part.shape().len() >= steps + 2 => part,
            _ if declaration.stored_as.is_none() => return Ok(None),
            Ok(part) => return Err(not_a_picture(&part)),
            Err(error) => return Err(error),
        };
        let shape = self.inferred(name, source, declaration)?.shape();
        if shape.len() > steps + 3 || (part.steps > steps && part.encoding.is_some()) {
            return Err(not_a_picture(&part).remedy("Wrap the declaration in steps(...) if it has frames"));
        }
        let is_converted = matches!(image.channels, Channels::Count(_));
        let channels = shape.get(steps + 2).map_or(Some(1), |dim| *dim);
        if is_converted && (!matches!(part.dtype, DType::UInt8 | DType::UInt16) || channels > Some(4)) {
            let cause = format!("{} of shape {} has no colours to convert", part.dtype, part.shape_text());
            return Err(Error::schema(cause).remedy("Keep it as stored with channels=None"));
        }
        let channels = channels.map_or(Dim::Any, Dim::Fixed);
        let field = Field {
            dtype: declaration.dtype.unwrap_or(part.dtype),
            dims: declaration.dims.clone().unwrap_or_else(|| image.dims(channels)),
            steps,
            encoding: declaration.encoding,
            normalization: declaration.normalization.clone(),
            default: declaration.default.clone(),
            ..made_of(name, source, Derived { parts: vec![part], ..derived(declaration) })
        };
        field.check_image(&image).map(|()| Some(field))
    }

    /// A field of numbers, as `declaration` says that they are stored, or else as they are inferred.
    fn inferred(&self, name: &str, source: &str, declaration: &Declaration) -> Result<Field> {
        let mut stored = declaration.stored_as.as_deref().cloned().unwrap_or_else(Declaration::tensor);
        // A shape with no room for the steps is that of one step.
        if stored.dims.as_ref().is_some_and(|dims| dims.first() != Some(&Dim::Any)) {
            stored.steps = stored.steps.max(declaration.steps);
        }
        Resolver { decode: true, ..*self }.plain_field(name, &stored.source(source).default(()))
    }

    /// The same, open to other sizes than the sample had, since its values are looked at one by one.
    fn array(&self, name: &str, source: &str, declaration: &Declaration) -> Result<Field> {
        let mut field = self.inferred(name, source, declaration)?;
        let origin = field.origin.clone();
        let observed = origin.as_ref().map(|it| &it.observed).or(self.survey.get(&field.source, field.place));
        let is_list = field.encoding.is_none() && observed.is_none_or(|it| it.stored_field.is_none());
        // A document's numbers and lists have no type of their own.
        let is_member = field.encoding.is_none()
            && origin.iter().flat_map(|it| &it.alternatives).any(|it| it.member.is_some());
        if (is_list || (is_member && declaration.annotation.is_some()))
            && field.guessed_dtype
            && (!field.dtype.is_string() || observed.is_none_or(|it| it.is_empty()))
        {
            (field.dtype, field.guessed_dtype) = (DType::Float64, false);
        }
        if field.dtype.is_string()
            || field.dtype.complex_part().is_some()
            || field.encoding == Some(Encoding::Sparse)
        {
            return Err(Error::schema(format!(
                "{source:?} holds {}, not an array of real numbers",
                field.dtype
            )));
        }
        let siblings =
            observed.and_then(|it| it.content.of(&Encoding::Raw(Raw::PLAIN))).map(|it| &it.siblings);
        match field.encoding {
            _ if !field.guessed_shape => {}
            None if is_list => field.dims = vec![Dim::Any],
            None if is_member && field.steps == 0 => {
                field.dims.splice(..field.dims.len().min(1), [Dim::Any]);
            }
            Some(Encoding::Npy | Encoding::TensorProto) => field.dims.fill(Dim::Any),
            Some(Encoding::Raw(_))
                if let Some(siblings) = siblings.filter(|it| it.len() == field.dims.len()) =>
            {
                field.dims = siblings.iter().cloned().map(Dim::Field).collect();
            }
            _ => {}
        }
        Ok(field)
    }

    pub(super) fn annotation(
        &self,
        name: &str,
        declaration: &Declaration,
        annotation: &Annotation,
    ) -> Result<Field> {
        if declaration.dtype.is_some_and(|it| it != DType::Float32) || declaration.default.is_some() {
            return Err(Error::argument(format!("{} are float32, and have no default", annotation.name())));
        }
        let source = declaration.source.as_deref().unwrap_or(name);
        let (derived, steps, dims) = match annotation {
            Annotation::Boxes(boxes) => {
                let derived = self.boxes(name, source, declaration, boxes)?;
                let flat_rank = if derived.parts.len() == 1 { 2 } else { 1 };
                let steps = derived.parts[0].shape().len().saturating_sub(flat_rank);
                (derived, steps, [Dim::Any, Dim::Fixed(4)])
            }
            Annotation::Keypoints(points) => {
                let derived = self.keypoints(name, source, declaration, points)?;
                let part = &derived.parts[0];
                let flat_rank = if derived.parts.len() == 1 { 3 } else { 2 };
                // The lists of a sequence are steps, while those of a typed file may be objects.
                let is_typed = self.survey.of(part).is_some_and(|it| it.stored_field.is_some());
                let listed = usize::from(part.place == FieldPlace::Steps && !is_typed);
                let steps = part.shape().len().saturating_sub(flat_rank).max(listed);
                (derived, steps, [Dim::Any, Dim::Fixed(3)])
            }
            Annotation::Geometry(None) => {
                return Err(Error::argument("geometry needs the image that it is like"));
            }
            Annotation::Geometry(_) => (derived(declaration), 0, [Dim::Fixed(2), Dim::Fixed(3)]),
        };
        let steps = steps.max(declaration.steps);
        if steps > 0 && derived.parts.first().is_none_or(|part| part.shape().len() <= steps) {
            return Err(Error::schema(format!("it has no {} for each step", annotation.name())));
        }
        Ok(Field { steps, dims: dims.to_vec(), ..made_of(name, source, derived) })
    }

    fn is_stored(&self, source: &str) -> bool {
        let is_parent =
            || self.locate_member(source).is_some_and(|it| it.seen().is_some_and(|it| it.is_parent()));
        self.has_any(source) && !is_parent()
    }

    /// What comes before `first` in a stored name, if `source` is no field but such a prefix.
    fn prefix(&self, source: &str, first: &str) -> Option<String> {
        let prefixes = ["/", "", "_", "."].map(|between| format!("{source}{between}"));
        let stored = prefixes.iter().find(|prefix| self.is_seen(&format!("{prefix}{first}")));
        // A shard with no objects may lack the keys.
        let is_known = |prefix: &&String| {
            self.conventions.of(&format!("{prefix}{first}")).is_some_and(|it| it.is_relative().is_some())
        };
        stored.or_else(|| prefixes.iter().find(is_known)).filter(|_| !self.is_stored(source)).cloned()
    }

    /// One of several lists of coordinates, which is empty if no record has it.
    fn column(&self, name: &str, source: String, declaration: &Declaration) -> Result<Field> {
        // A mere `bbox` is no convention, and so has no empty form.
        let is_known = !matches!(self.conventions.of(&source), None | Some(Coordinates::Boxes(None)));
        if self.is_stored(&source) || !is_known {
            return self.array(name, &source, declaration);
        }
        let list = Declaration::tensor().dtype(DType::Float64).shape([Dim::Any]).source(source).default(());
        self.plain_field(name, &Declaration { steps: declaration.steps, ..list })
    }

    fn boxes(&self, name: &str, source: &str, declaration: &Declaration, boxes: &Boxes) -> Result<Derived> {
        let prefix = self.prefix(source, SIDES[0]);
        let parts = match &prefix {
            Some(prefix) => {
                SIDES.map(|side| self.column(name, format!("{prefix}{side}"), declaration)).into()
            }
            None => vec![self.column(name, source.to_owned(), declaration)],
        };
        let parts = parts.into_iter().collect::<Result<Vec<Field>>>()?;
        let known = self.conventions.of(&parts[0].source);
        let order = match known {
            _ if prefix.is_some() && boxes.order.is_some_and(|it| it != BoxOrder::Xyxy) => {
                return Err(Error::argument(
                    "xmin, ymin, xmax and ymax are found by name, so they take no order",
                ));
            }
            _ if prefix.is_some() => Some(BoxOrder::Xyxy),
            Some(Coordinates::Side { prefix, .. }) => {
                let remedy = format!("Give the prefix of all four, {:?}", prefix.trim_end_matches('/'));
                return Err(Error::argument(format!("{source:?} is one side of the boxes")).remedy(remedy));
            }
            Some(Coordinates::Boxes(Some(format))) => boxes.order.or(Some(format.order)),
            _ => boxes.order,
        };
        if order.is_none() {
            return Err(Error::schema(format!("nothing says in what order {source:?} has its numbers"))
                .remedy("Give order=\"xyxy\", \"yxyx\", \"xywh\" (as COCO has) or \"yxhw\", and relative"));
        }
        let relative = relative(source, boxes.like.is_some(), boxes.relative, known)?;
        let annotation = Some(Annotation::Boxes(Boxes { order, relative, ..boxes.clone() }));
        Ok(Derived { annotation, parts, ..derived(declaration) })
    }

    fn keypoints(
        &self,
        name: &str,
        source: &str,
        declaration: &Declaration,
        points: &Keypoints,
    ) -> Result<Derived> {
        let sources = match self.prefix(source, "x") {
            Some(prefix) => {
                let visibility =
                    VISIBILITY.map(|it| format!("{prefix}{it}")).into_iter().find(|it| self.is_stored(it));
                ["x", "y"].map(|axis| format!("{prefix}{axis}")).into_iter().chain(visibility).collect()
            }
            None => vec![source.to_owned()],
        };
        let parts =
            sources.into_iter().map(|it| self.column(name, it, declaration)).collect::<Result<Vec<_>>>()?;
        let known = self.conventions.of(&parts[0].source);
        let mut objects = None;
        if let Some(Coordinates::Axis(prefix)) = known {
            if parts.len() == 1 {
                let remedy = format!("Give the prefix of both, {:?}", prefix.trim_end_matches('/'));
                return Err(
                    Error::argument(format!("{source:?} is one coordinate of the points")).remedy(remedy)
                );
            }
            let parent = prefix.trim_end_matches('/').rsplit_once('/').unwrap_or_default().0;
            let sides = format!("{parent}/bbox/{}", SIDES[0]);
            if points.swap.as_ref().is_some_and(|it| !it.is_empty()) && self.is_stored(&sides) {
                objects = Some((self.column(name, sides, declaration)?, 1));
            }
        }
        let mut swapped: Vec<usize> = points.swap.iter().flatten().flatten().copied().collect();
        swapped.sort_unstable();
        if let Some(twice) = swapped.windows(2).find(|it| it[0] == it[1]) {
            return Err(Error::argument(format!(
                "swap has the point {} twice: give each pair once",
                twice[0]
            )));
        }
        let relative = relative(source, points.like.is_some(), points.relative, known)?;
        let annotation = Some(Annotation::Keypoints(Keypoints { relative, ..points.clone() }));
        let is_y_first = known == Some(Coordinates::Touch);
        Ok(Derived { annotation, parts, is_y_first, objects, ..derived(declaration) })
    }
}

/// Whether coordinates are fractions. Only those that follow an image need to know.
fn relative(
    source: &str,
    follows: bool,
    declared: Option<bool>,
    known: Option<Coordinates<'_>>,
) -> Result<Option<bool>> {
    match declared.or_else(|| known?.is_relative()) {
        None if follows => Err(Error::schema(format!("nothing says in what unit {source:?} is stored"))
            .remedy("Give relative=True for fractions of the image, or relative=False for pixels")),
        relative => Ok(relative),
    }
}

fn derived(declaration: &Declaration) -> Derived {
    let (annotation, stored_as) = (declaration.annotation.as_deref().cloned(), declaration.stored_as.clone());
    Derived { annotation, stored_as, ..Derived::default() }
}

/// A float32 scalar, to be filled in.
fn made_of(name: &str, source: &str, derived: Derived) -> Field {
    Field {
        source: source.to_owned(),
        dtype: DType::Float32,
        derived: Some(Arc::new(derived)),
        guessed_dtype: false,
        guessed_shape: false,
        ..Field::plain(name, DType::Bool, &[])
    }
}

fn not_a_picture(part: &Field) -> Error {
    let found =
        part.image().map_or_else(|| format!("the shape {}", part.shape_text()), |_| "image files".to_owned());
    Error::schema(format!("pixels are height x width, or that x channels, but {:?} has {found}", part.source))
}

//! A form's fields are declared once, with [`form!`]. The page takes its inputs' names and labels from that type,
//! and the handler takes the type itself. `components/form` has the inputs.

mod fields;
mod value;

pub use fields::Fields;
pub use value::{FieldValue, Problem};

/// One field of a form.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub label: &'static str,
}

pub trait FormData: Sized {
    fn read(fields: &Fields) -> Result<Self, FieldError>;
}

/// A field whose text is not a value of its type.
#[derive(Clone, Debug)]
pub struct FieldError {
    pub field: Field,
    pub problem: Problem,
}

/// A form that was sent, and whose page is being shown again with what was typed.
#[derive(Clone, Debug)]
pub struct Submitted {
    /// The path that it was sent to.
    pub action: String,
    pub fields: Fields,
}

/// Declares a struct that is [`FormData`], with a function for each field that returns its [`Field`].
macro_rules! form {
    (
        $(#[$meta:meta])*
        pub struct $form:ident {$(
            $(#[doc = $doc:literal])*
            #[field(name = $name:literal $(, alias = $alias:literal)? $(, label = $label:literal)?)]
            pub $field:ident: $type:ty,
        )+}
    ) => {
        $(#[$meta])*
        pub struct $form {$(
            $(#[doc = $doc])*
            pub $field: $type,
        )+}

        impl $form {$(
            pub const fn $field() -> $crate::forms::Field {
                $crate::forms::Field { name: $name, label: [$($label,)? $name][0] }
            }
        )+}

        impl $crate::forms::FormData for $form {
            fn read(fields: &$crate::forms::Fields) -> Result<Self, $crate::forms::FieldError> {
                Ok(Self {$(
                    $field: fields.read(Self::$field(), &[$($alias)?])?,
                )+})
            }
        }
    };
}

pub(crate) use form;

form! {
    /// Where a list goes on from.
    pub struct PageQuery {
        #[field(name = "page")]
        pub page: Option<String>,
    }
}

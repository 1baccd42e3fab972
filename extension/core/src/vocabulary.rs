//! Closed sets of words, each with the small number under which it is stored.

/// Declares an enum whose members have a stored code and a public name.
///
/// Codes are part of the stored format: add members, never renumber them.
macro_rules! vocabulary {
    ($(#[$meta:meta])* $set:ident { $($(#[$doc:meta])* $member:ident = $code:literal $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $set { $($(#[$doc])* $member = $code,)+ }

        impl $crate::Vocabulary for $set {
            const ALL: &'static [Self] = &[$(Self::$member),+];

            fn code(self) -> i16 {
                self as i16
            }

            fn name(self) -> &'static str {
                match self { $(Self::$member => $name,)+ }
            }
        }

        impl std::fmt::Display for $set {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($crate::Vocabulary::name(*self))
            }
        }
    };
}
pub(crate) use vocabulary;

/// A closed set of words.
pub trait Vocabulary: Copy + 'static {
    const ALL: &'static [Self];

    /// The number that tables hold.
    fn code(self) -> i16;

    /// The word that users see.
    fn name(self) -> &'static str;

    fn from_code(code: i16) -> Option<Self> {
        Self::ALL.iter().copied().find(|member| member.code() == code)
    }

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|member| member.name() == name)
    }

    /// Every name, for a message that lists the choices.
    fn choices() -> String {
        Self::ALL.iter().map(|member| member.name()).collect::<Vec<_>>().join(", ")
    }
}

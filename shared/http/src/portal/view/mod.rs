//! The pieces that pages are made of. `maud` escapes every value, and only `json` writes HTML by hand.

pub mod chart;
pub mod controls;
pub mod json;
pub mod layout;
pub mod parts;
pub mod time;
pub mod words;

/// One of the engine's messages, as a sentence.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    // A first word such as `hookspan.x` or `x-token` is a name, whose case must stay.
    let is_word =
        message.split([' ', ',', ';']).next().is_some_and(|word| word.chars().all(char::is_alphabetic));
    let first = letters.next().map(|first| if is_word { first.to_ascii_uppercase() } else { first });
    first.into_iter().chain(letters).chain((!message.ends_with('.')).then_some('.')).collect()
}

/// With commas between thousands.
pub fn number(count: u64) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", number(thousands), count % 1000),
    }
}

macro_rules! done {
    ($($variant:ident = $word:literal, $message:literal;)*) => {
        /// What a form just did. Only its word is in the address, so a link cannot put text on a page.
        #[derive(Clone, Copy)]
        pub enum Done { $($variant),* }

        impl Done {
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }

            pub fn message(word: &str) -> Option<&'static str> {
                match word { $($word => Some($message),)* _ => None }
            }
        }
    };
}

done! {
    Added = "added", "The endpoint is added. Give your receiver this secret, then send it a test.";
    Saved = "saved", "The changes are saved.";
    Deleted = "deleted", "The endpoint is deleted.";
    Paused = "paused", "The endpoint is paused.";
    Activated = "activated", "The endpoint is active. Anything that was held is being sent.";
    Retried = "retried", "Trying the endpoint now. Once it answers, everything that is waiting follows.";
    Rotated = "rotated", "The secret is rotated.";
    Tested = "tested", "The test event is published.";
    Replayed = "replayed", "The replay is accepted. Its attempts are listed below.";
    Cancelled = "cancelled", "The replay is stopped. What it had already handed over is still sent.";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_parted() {
        assert_eq!([0, 999, 1000, 12_003_045].map(number), ["0", "999", "1,000", "12,003,045"]);
    }

    #[test]
    fn a_sentence_keeps_the_case_of_a_name() {
        assert_eq!(sentence("use at most 5"), "Use at most 5.");
        assert_eq!(sentence("x-token is there twice"), "x-token is there twice.");
    }
}

//! Canaries: the recognisable records that `drill` and `learn` make from a user's sample request, and delete again.

mod address;
mod clean_up;
mod edit;
mod fields;
mod record;
mod sample;
mod secrets;
mod site;

pub use address::{Address, Collection};
pub use clean_up::Leftovers;
pub use fields::{SampleField, field_name};
pub use record::{Record, first_id, is_index, leaves, mentions, reply_for, text_at};
pub use sample::{Canary, Sample};
pub use secrets::{Secrets, scrambled, unrecognised_credentials, with_wrong_credentials};
pub use site::{Site, Write};

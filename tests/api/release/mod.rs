//! The mistakes that lie between the objects of a release: what the webhook says `at_the_apply`, what the `commands`
//! say afterwards, and the `endings` of claims, hooks and a CronJob's runs.

mod at_the_apply;
mod commands;
mod endings;

mod catalog;
mod currency;
mod rules;
mod schedule;
mod support;

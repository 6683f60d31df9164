//! What counts as use of a pod, on a simulated kernel, and what the cycle makes of that.

mod alarm;
mod cycle;
mod heartbeats;
mod pod;
mod recordings;
mod requests;
mod streams;
mod work;

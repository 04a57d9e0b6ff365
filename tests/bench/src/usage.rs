//! What a set of processes uses, read from Linux's /proc.

use std::fs::{read_dir, read_to_string};
use std::time::Duration;

/// /proc counts in these on every Linux.
const TICK: Duration = Duration::from_millis(10);

/// The fields of /proc/PID/stat that follow the command's name.
fn stat(pid: u32) -> Vec<u32> {
    let text = read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = text.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.map(|field| field.parse().unwrap_or(0)).collect()
}

fn with_children(parents: &[u32]) -> Vec<u32> {
    let all = read_dir("/proc").into_iter().flatten().flatten();
    let pids = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        parents.contains(pid) || stat(*pid).get(1).is_some_and(|parent| parents.contains(parent))
    })
    .collect()
}

/// User and system time so far, with that of children who have ended.
pub fn cpu(pids: &[u32]) -> Duration {
    TICK * with_children(pids).into_iter().flat_map(|pid| stat(pid).into_iter().skip(11).take(4)).sum::<u32>()
}

fn mebibytes(pid: u32, file: &str, label: &str) -> f64 {
    let text = read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_default();
    line.trim_end_matches("kB").trim().parse().unwrap_or(0.0) / 1024.0
}

/// In MiB. One process is charged its peak resident set. Several share pages, so they are charged their
/// proportional sets as they are now, which can only flatter them.
pub fn memory(pids: &[u32]) -> f64 {
    match pids {
        [pid] => mebibytes(*pid, "status", "VmHWM:"),
        _ => with_children(pids).into_iter().map(|pid| mebibytes(pid, "smaps_rollup", "Pss:")).sum(),
    }
}

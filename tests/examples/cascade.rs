//! `cascade` tells the story that the manual tells of it.

use serde_json::Value;

use crate::program::example;

#[test]
fn each_fault_takes_one_more_guard_to_survive() {
    let output = example("cascade").args(["--json", "--virtual-clock"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let fate = |row: &Value| match row["critical_ok"].as_f64().unwrap() {
        ..0.6 => "down",
        0.9.. => "up",
        _ => "unclear",
    };
    let story: Vec<_> = (rows.chunks(4))
        .map(|rows| (rows[0]["fault"].as_str().unwrap(), rows.iter().map(fate).collect::<Vec<_>>()))
        .collect();
    let guards: Vec<_> = rows[..4].iter().map(|row| &row["protection"]).collect();
    assert_eq!(guards, ["none", "timeout", "breaker", "bulkhead"]);
    assert_eq!(
        story,
        [
            ("hangs", vec!["down", "up", "up", "up"]),
            ("hangs, called often", vec!["down", "down", "up", "up"]),
            ("slow, called often", vec!["down", "down", "down", "up"]),
        ]
    );
}

//! A process runs another scenario only if the last has left nothing in it.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use crate::{Report, strain};

/// The report on `target`, and the marks that it has made.
fn search(target: &str, variables: &[(&str, &str)]) -> (Report, Vec<&'static str>) {
    let marks = tempfile::tempdir().unwrap();
    let mut command = strain(&[target, "--jobs", "1", "--max-scenarios", "150"]);
    let report =
        Report::of(command.env_remove("RETRIAL_ISOLATION").env("MARKS", marks.path()).envs(variables.iter().copied()));
    (report, ["reused", "found"].into_iter().filter(|mark| marks.path().join(mark).exists()).collect())
}

#[test]
fn a_clean_process_is_reused_unless_that_is_turned_off() {
    assert_eq!(search("leaks_nothing", &[]).1, ["reused"]);
    assert_eq!(search("leaks_nothing", &[("RETRIAL_ISOLATION", "fork")]).1, [""; 0]);
}

#[test]
fn no_scenario_finds_what_another_has_left() {
    for leak in ["a_static", "a_thread_local", "behind_a_lazy_lock", "a_variable", "its_folder", "a_file", "a_thread"] {
        let (report, marks) = search(&format!("leaks_{leak}"), &[]);
        assert!(report.verdict() == "safe" && marks.is_empty(), "{leak}: {marks:?} {report}");
    }
    let (report, marks) = search("leaks_behind_what_main_has_made", &[("FILLS_EARLY", "1")]);
    assert!(report.verdict() == "safe" && marks.is_empty(), "{marks:?} {report}");
}

#[test]
fn a_sample_that_differs_has_the_search_start_again() {
    let search = |isolation| {
        let mut command = strain(&["hides_in_an_old_process", "--jobs", "1"]);
        Report::of(command.env("RETRIAL_ISOLATION", isolation))
    };
    let (reused, fresh) = (search(""), search("fork"));
    assert_eq!(reused.codes(), ["duplicate_write"]);
    assert_eq!((reused.to_string(), &reused.0["fault_count"]), (fresh.to_string(), &fresh.0["fault_count"]));
}

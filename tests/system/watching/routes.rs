//! Changes on the way to what is watched.

use super::*;

#[test]
fn a_kubernetes_volume_is_followed_through_its_updates() {
    for options in both_ways() {
        let (lp, top) = (&mut real_loop(), tempdir().unwrap());
        let [config, data] = ["config", "..data"].map(|name| top.path().join(name));
        put(&top.path().join("..0/config"), "0");
        point(&data, "..0");
        point(&config, "..data/config");
        let watch = Watch::new(lp, &config, options);
        for version in 1..=2 {
            put(&top.path().join(format!("..{version}/config")), &version.to_string());
            point(&data, format!("..{version}"));
            fs::remove_dir_all(top.path().join(format!("..{}", version - 1))).unwrap();
            watch.only(lp, Changed(config.clone()));
        }
        watch.assert_quiet(lp);
        assert!(!watch.watcher.is_closed(lp));
    }
}

#[test]
fn an_ancestor_that_is_made_anew_is_followed_and_the_old_one_is_not() {
    for options in both_ways() {
        let (lp, top) = (&mut real_loop(), tempdir().unwrap());
        let config = top.path().join("app/etc/config");
        put(&config, "old");
        let watch = Watch::new(lp, &config, options);
        fs::rename(top.path().join("app"), top.path().join("old")).unwrap();
        put(&config, "new");
        watch.until(lp, Changed(config.clone()));
        fs::write(top.path().join("old/etc/config"), "stale").unwrap();
        watch.assert_quiet(lp);
        fs::write(&config, "newer").unwrap();
        watch.until(lp, Changed(config));
    }
}

#[test]
fn a_link_is_followed_elsewhere_and_through_dangling_and_looping() {
    for options in both_ways() {
        let (lp, (_here, first, link), (_there, second, missing)) =
            (&mut real_loop(), folder(), folder());
        point(&link, &first);
        let watch = Watch::new(lp, &link, options);
        point(&link, &second);
        watch.only(lp, Changed(link.clone()));
        put(&first, "no longer of interest");
        watch.assert_quiet(lp);
        put(&second, "x");
        watch.only(lp, Changed(link.clone()));
        point(&link, missing.join("deep/file"));
        watch.only(lp, Removed(link.clone()));
        put(&missing.join("deep/file"), "x");
        watch.only(lp, Changed(link.clone()));
        point(&missing.join("deep/file"), &link);
        watch.only(lp, Removed(link.clone()));
        point(&missing.join("deep/file"), &first);
        watch.only(lp, Changed(link));
    }
}

#[test]
fn a_link_that_is_repointed_to_the_same_file_is_no_change() {
    for options in both_ways() {
        let (lp, (_folder, file, link)) = (&mut real_loop(), folder());
        point(&link, &file);
        let watch = Watch::new(lp, &link, options);
        point(&link, "./file");
        watch.assert_quiet(lp);
    }
}

#[test]
fn two_dots_after_a_link_lead_to_the_parent_of_its_target() {
    for options in both_ways() {
        let (lp, top) = (&mut real_loop(), tempdir().unwrap());
        let [link, path] = ["link", "link/../config"].map(|name| top.path().join(name));
        for name in ["1/config", "1/bin/app", "2/config", "2/bin/app"] {
            put(&top.path().join(name), "");
        }
        point(&link, "1/bin");
        let watch = Watch::new(lp, &path, options);
        point(&link, "2/bin");
        watch.only(lp, Changed(path.clone()));
        fs::remove_dir_all(top.path().join("2/bin")).unwrap();
        watch.only(lp, Removed(path));
    }
}

#[test]
fn a_relative_path_outlasts_a_renaming_and_a_leaving_of_the_working_directory() {
    in_own_process(|| {
        for options in both_ways() {
            let (lp, top, path) = (&mut real_loop(), tempdir().unwrap(), Path::new("./config"));
            put(&top.path().join("before/config"), "");
            std::env::set_current_dir(top.path().join("before")).unwrap();
            let watch = Watch::new(lp, path, options);
            fs::rename(top.path().join("before"), top.path().join("after")).unwrap();
            put(&top.path().join("after/config"), "x");
            watch.until(lp, Changed(path.into()));
            std::env::set_current_dir("/").unwrap();
            put(&top.path().join("after/config"), "y");
            watch.only(lp, Changed(path.into()));
        }
    });
}

#[test]
fn a_file_may_become_a_directory_and_a_file_again() {
    for options in both_ways() {
        let (lp, (_folder, path, _)) = (&mut real_loop(), folder());
        let (watch, inner) = (Watch::new(lp, &path, options), path.join("inner"));
        fs::remove_file(&path).unwrap();
        fs::create_dir(&path).unwrap();
        watch.until(lp, Changed(path.clone()));
        put(&inner, "");
        watch.only(lp, Changed(inner.clone()));
        fs::remove_dir_all(&path).unwrap();
        put(&path, "");
        watch.all(lp, [Removed(inner), Changed(path)]);
    }
}

#[test]
fn a_write_through_one_hard_link_reaches_the_watchers_of_the_others() {
    let (lp, (_a, first, _), (_b, _, second), (_c, _, third)) =
        (&mut real_loop(), folder(), folder(), folder());
    [&second, &third].iter().for_each(|name| fs::hard_link(&first, name).unwrap());
    let [one, two] = [&first, &second].map(|path| watch(lp, path));
    fs::write(&third, "x").unwrap();
    one.until(lp, Changed(first));
    two.until(lp, Changed(second.clone()));
    one.watcher.close(lp);
    fs::write(&third, "xx").unwrap();
    two.until(lp, Changed(second));
}

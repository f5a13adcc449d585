//! Recursive watches.

use super::*;

fn both_ways_down() -> [WatchOptions; 2] {
    both_ways().map(|options| options.recursive(true))
}

#[test]
fn a_file_that_is_made_together_with_its_directories_is_reported() {
    for options in both_ways_down() {
        let (lp, top) = (&mut real_loop(), tempdir().unwrap());
        let watch = Watch::new(lp, top.path(), options);
        let files: Vec<_> = (0..20).map(|n| top.path().join(format!("d{n}/a/b/file"))).collect();
        for contents in ["new", "written again"] {
            for file in &files {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, contents).unwrap();
            }
            watch.all(lp, files.iter().cloned().map(Changed));
        }
    }
}

#[test]
fn a_tree_is_reported_whole_as_it_moves_in_about_and_out() {
    for options in both_ways_down() {
        let (lp, [top, outside]) = (&mut real_loop(), [(); 2].map(|()| tempdir().unwrap()));
        let [away, first, second] =
            [outside.path().join("a"), top.path().join("b"), top.path().join("c")];
        let parts = |tree: &Path| [tree.into(), tree.join("sub"), tree.join("sub/file")];
        put(&away.join("sub/file"), "");
        let watch = Watch::new(lp, top.path(), options);
        fs::rename(&away, &first).unwrap();
        watch.all(lp, parts(&first).map(Changed));
        fs::rename(&first, &second).unwrap();
        watch.all(lp, [parts(&first).map(Removed), parts(&second).map(Changed)].concat());
        put(&second.join("sub/file"), "x");
        watch.only(lp, Changed(second.join("sub/file")));
        fs::rename(&second, &away).unwrap();
        watch.all(lp, parts(&second).map(Removed));
        put(&away.join("sub/file"), "y");
        put(&top.path().join("sentinel"), "");
        watch.only(lp, Changed(top.path().join("sentinel")));
    }
}

#[test]
fn a_link_to_a_new_release_reports_how_the_trees_differ() {
    for options in both_ways_down() {
        let (lp, top) = (&mut real_loop(), tempdir().unwrap());
        let current = top.path().join("current");
        ["1/sub/old", "2/sub/new"].iter().for_each(|name| put(&top.path().join(name), ""));
        point(&current, "1");
        let watch = Watch::new(lp, &current, options);
        point(&current, "2");
        watch.all(lp, [Removed(current.join("sub/old")), Changed(current.join("sub/new"))]);
        fs::remove_file(current.join("sub/new")).unwrap();
        watch.until(lp, Removed(current.join("sub/new")));
    }
}

#[test]
fn a_very_deep_tree_is_walked() {
    let (lp, top) = (&mut real_loop(), tempdir().unwrap());
    // As deep as the longest path allows.
    let depth = if cfg!(target_os = "linux") { 1900 } else { 400 };
    let file = top.path().join("d/".repeat(depth)).join("file");
    put(&file, "");
    let watch = Watch::new(lp, top.path(), WatchOptions::new().recursive(true));
    put(&file, "x");
    watch.only(lp, Changed(file.clone()));
    // `remove_dir_all` would need a descriptor for each level.
    fs::remove_file(&file).unwrap();
    file.ancestors().skip(1).take(depth).for_each(|level| fs::remove_dir(level).unwrap());
}

/// Whatever order the events and the looks fall in, the reports must add up to what is there.
#[test]
fn a_mirror_that_is_kept_from_the_reports_matches_after_random_changes() {
    use std::collections::BTreeMap;
    fn read_all(path: &Path, files: &mut BTreeMap<PathBuf, Vec<u8>>) {
        files.extend(fs::read(path).map(|contents| (path.to_owned(), contents)));
        fs::read_dir(path)
            .into_iter()
            .flatten()
            .for_each(|it| read_all(&it.unwrap().path(), files));
    }
    for options in both_ways_down() {
        let (lp, top, mut dice) =
            (&mut real_loop(), tempdir().unwrap(), fastrand::Rng::with_seed(7));
        let root = top.path().join("root");
        fs::create_dir(&root).unwrap();
        let (watch, mut mirror) = (Watch::new(lp, &root, options), BTreeMap::new());
        for round in 0..10 {
            for step in 0..200 {
                let [one, other] = [(); 2].map(|()| {
                    (0..dice.usize(1..4))
                        .fold(root.clone(), |path, _| path.join(dice.u8(..3).to_string()))
                });
                let _ = match dice.u8(..10) {
                    0..3 => fs::create_dir_all(one),
                    3..6 => fs::write(one, format!("{round} {step}")),
                    6..8 => fs::rename(one, other),
                    8 => fs::remove_file(one),
                    _ => fs::remove_dir_all(one),
                };
            }
            let mut truth = BTreeMap::new();
            read_all(&root, &mut truth);
            run_until(lp, |_| {
                for change in watch.changes.take() {
                    let (Changed(path) | Removed(path)) = &change else { panic!("{change:?}") };
                    mirror.remove(path);
                    let contents = fs::read(path).ok().filter(|_| matches!(change, Changed(_)));
                    mirror.extend(contents.map(|contents| (path.clone(), contents)));
                }
                mirror == truth
            });
        }
    }
}

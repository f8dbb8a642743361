//! Who gets in, what is served, and what is refused.

use serde_json::json;
use whyslide::slide::Picture;

use super::{
    served::{Served, detected},
    *,
};

#[test]
fn only_the_links_owner_gets_in_and_only_from_its_own_page() {
    let (desk, found) = detected("");
    let (viewer, other) = (Served::start(&desk, "out"), Served::start(&desk, "out"));
    assert!(viewer.host.starts_with("127.0.0.1:") && viewer.token.len() == 32 && viewer.token != other.token);
    let (own, token) = (format!("Host: {}", viewer.host), &viewer.token);
    for path in ["/", "/api/catalogue", "/main.js", &format!("/{}/", other.token), &format!("/{}/", &token[..31])] {
        let reply = viewer.send(&format!("GET {path}"), &own, "");
        assert!(
            reply.status == 403 && !reply.head.contains(token) && !String::from_utf8_lossy(&reply.body).contains(token)
        );
    }
    for (headers, status) in [
        ("Host: localhost:9000\nOrigin: http://localhost:9000", 200),
        ("Host: [::1]:9000", 200),
        ("Host: localhost", 200),
        ("", 403),
        ("Host: pages.example:9000", 403),
        ("Host: localhost.pages.example", 403),
        ("Host: localhost:9000\nOrigin: http://localhost:9001", 403),
        ("Host: localhost:9000\nOrigin: http://pages.example", 403),
        ("Host: localhost:9000\nOrigin: null", 403),
    ] {
        let reply = viewer.send(&format!("GET /{token}/api/catalogue"), headers, "");
        assert!(reply.status == status && reply.head.contains("default-src 'none'"), "{headers}");
    }
    assert_eq!(viewer.send(&format!("GET /{token}"), &own, "").status, 307);

    let version = &viewer.get("slides/a/figures").json()["version"];
    let change = json!({ "change": "decide", "at": found["figures"][0], "label": "mitosis" });
    let body = json!({ "version": version, "who": "tester", "change": change }).to_string();
    let post = |headers: &str| {
        viewer.send(&format!("POST /{token}/api/slides/a/review"), &format!("{own}\n{headers}"), &body).status
    };
    assert_eq!(
        [post("Content-Type: text/plain"), post("Content-Type: application/json\nOrigin: http://pages.example")],
        [415, 403]
    );
    assert!(!desk.path("out/a/review.json").exists());
    assert_eq!(post("Content-Type: application/json"), 200);
}

#[test]
fn nothing_is_served_but_the_results_and_their_slides() {
    let (desk, _) = detected("");
    desk.paint("private/a.png", 1400, 2);
    desk.run("mitosis detect private --mpp 0.25 -o others").ok();
    let viewer = Served::start(&desk, "out");
    for path in ["slides/..%2Fothers%2Fa/about", "slides/%2E%2E/about", "slides/libraries/about"] {
        viewer.get(path).refuses("has no results named");
    }
    for path in ["slides/a/exports/input.json", "slides/a/exports/..%2F..%2Fa.png"] {
        viewer.get(path).refuses("no such export");
    }
    let private = desk.path("private/a.png").canonicalize().unwrap();
    viewer.post("detect", &json!([{ "path": private, "mpp": 0.25 }])).refuses("is not among the images");
    viewer.post("slides/a/location", &json!(private)).refuses("is not the image");

    // Shared results can name any file as their slide.
    fs::rename(desk.path("a.png"), desk.path("renamed.png")).unwrap();
    desk.write("out/a/input.json", json!({ "input": private }).to_string());
    assert_eq!(viewer.get("slides/a/about").json()["available"], false);
    assert_eq!(viewer.get("slides/a/picture?x=5&y=5").status, 204);
    viewer.post("slides/a/location", &json!(desk.path("renamed.png"))).json();
    assert_eq!(viewer.get("slides/a/about").json()["available"], true);
}

#[test]
fn tiles_show_the_slides_own_pixels() {
    let desk = Desk::new();
    let pixels = desk.paint("a.png", 1100, 1).pixels;
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    let viewer = Served::start(&desk, "out");
    for (shrink, column, row, size) in
        [(0, 1, 0, (512, 512)), (0, 2, 1, (76, 512)), (1, 0, 1, (512, 38)), (2, 0, 0, (275, 275))]
    {
        let tile = Picture(viewer.get(&format!("slides/a/tiles/{shrink}/{column}/{row}")).body).decode().unwrap();
        let step = 1 << shrink;
        let mean = |x: u32, y: u32| {
            let under = (0..step * step)
                .map(|index| ((512 * column + x) * step + index % step, (512 * row + y) * step + index / step));
            under.map(|place| f64::from(pixels[place][1])).sum::<f64>() / f64::from(step * step)
        };
        let error: f64 = tile.enumerate_pixels().map(|(x, y, pixel)| (f64::from(pixel[1]) - mean(x, y)).abs()).sum();
        assert!(tile.dimensions() == size && error / f64::from(size.0 * size.1) < 4., "{shrink}: {error}");
    }
    for path in ["0/3/0", "21/0/0", "20/4294967295/0"] {
        viewer.get(&format!("slides/a/tiles/{path}")).refuses("no such tile");
    }
}

#[test]
fn a_change_that_makes_no_sense_is_refused_and_leaves_no_trace() {
    let (desk, found) = detected("");
    let viewer = Served::start(&desk, "out");
    let region = |outline: Value| json!({ "change": "region", "outline": outline });
    for (change, message) in [
        (json!({ "change": "decide", "at": { "x": -500, "y": 1e300 }, "label": "mitosis" }), "outside the image"),
        (json!({ "change": "decide", "at": found["figures"][0], "label": "perhaps" }), "unknown variant"),
        (json!({ "change": "note", "at": found["figures"][0], "text": "x".repeat(2001) }), "at most 2000"),
        (json!({ "change": "threshold", "value": 0.001 }), "from the floor"),
        (json!({ "change": "undo", "entry": 0 }), "no change 0"),
        (region(json!([[0, 0], [9, 9]])), "3 to 2000 corners"),
        (region(json!([[0, 0], [9, 9], [18, 18]])), "encloses nothing"),
        (region(json!([[-9, -9], [-9, -90], [-90, -9]])), "encloses nothing"),
        (region(json!([[0, 0], [1e300, 0], [0, 9]])), "far outside"),
    ] {
        viewer.change("a", change).refuses(message);
    }
    let stale = json!({ "version": "of another run", "who": "tester", "change": { "change": "pin" } });
    viewer.post("slides/a/review", &stale).refuses("a new detection has replaced");
    viewer.get("slides/a/picture?x=NaN&y=inf").refuses("outside the image");
    assert!(!desk.path("out/a/review.json").exists());
}

#[test]
fn a_wrong_start_is_named() {
    let desk = Desk::new();
    desk.write("notes/notes.txt", "");
    desk.paint("a.png", 100, 0);
    desk.run("mitosis detect a.png --mpp 0.25 -o out").ok();
    let viewer = Served::start(&desk, "out");
    let port = viewer.host.rsplit(':').next().unwrap();
    for (arguments, message) in [
        ("gone", "gone does not exist"),
        ("notes", "neither results nor images"),
        ("out/a", "name the folder above it"),
        ("out --prototypes a.png", "a.png as a library"),
        (&format!("out --port {port}"), "choose another with --port"),
    ] {
        desk.run(&format!("view {arguments} --no-open")).fails(1, &[message]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_browser_gets_the_token_from_a_private_file_and_not_from_its_command_line() {
    use std::os::unix::fs::PermissionsExt;

    let desk = Desk::new();
    desk.paint("a.png", 100, 0);
    desk.write("bin/xdg-open", "#!/bin/sh\necho \"$@\" > \"$HOME/opened\"\n");
    fs::set_permissions(desk.path("bin/xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
    let viewer = Served::by(desk.command("view a.png").env("HOME", desk.0.path()).env("PATH", desk.path("bin")));
    let look = |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        fs::read_to_string(desk.path("opened")).ok().filter(|line| line.ends_with('\n'))
    };
    let arguments = (0..1000).find_map(look).unwrap();
    let page = arguments.trim();
    assert!(!arguments.contains(&viewer.token) && desk.text(page).contains(&viewer.token));
    assert_eq!(desk.path(page).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[cfg(unix)]
#[test]
fn sigterm_ends_the_viewer_with_its_exports_up_to_date() {
    let (desk, found) = detected("");
    let viewer = Served::start(&desk, "out");
    viewer.decide("a", &found["figures"][0], "non-mitosis").json();
    assert_eq!(viewer.terminate(), Some(0));
    assert_eq!(desk.row()["reviewers"], "tester");
}

#[test]
fn every_listed_slide_gets_a_row_whether_it_is_chosen_left_or_damaged() {
    let desk = Desk::new();
    desk.paint("in/chosen.png", 300, 0);
    desk.paint("in/left.png", 300, 1);
    desk.write("in/damaged.svs", "not a slide");
    let viewer = Served::start(&desk, "in -o out");
    let chosen = &viewer.settled()["waiting"][0]["path"];
    viewer.post("detect", &json!([{ "path": chosen, "mpp": 0.25 }])).json();
    viewer.settled();
    let rows = desk.table("out/summary.csv");
    assert_eq!(column(&rows, "image"), ["chosen.png", "damaged.svs", "left.png"]);
    assert_eq!(column(&rows, "status"), ["ok", "failed", "pending"]);
}

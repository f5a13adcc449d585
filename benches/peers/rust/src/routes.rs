//! What the routers serve. `harness/http1.py` checks it.

use serde::Serialize;

pub const USER_ROUTE: &str = "/users/{id}";
/// These are never asked for. They give the router something to choose from.
pub const OTHER_ROUTES: [&str; 9] = [
    "/",
    "/health",
    "/users",
    "/users/{id}/posts",
    "/users/{id}/posts/{post}",
    "/uploads/{name}",
    "/posts",
    "/posts/{id}",
    "/posts/{id}/comments",
];

#[derive(Serialize)]
pub struct User {
    pub id: String,
}

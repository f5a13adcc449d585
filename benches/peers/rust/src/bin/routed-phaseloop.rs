//! A JSON route on phaseloop's router.

use peers::echo::{announce, listen_address};
use peers::routes::{OTHER_ROUTES, USER_ROUTE, User};
use phaseloop::http::{Request, RequestExt, Responder, Router, StatusCode};
use phaseloop::{Failure, Loop};

fn user(lp: &mut Loop, request: Request<Vec<u8>>, responder: Responder) -> Result<(), Failure> {
    responder.json(lp, StatusCode::OK, User { id: request.param("id")? });
    Ok(())
}

fn main() -> Result<(), Failure> {
    let lp = &mut Loop::new()?;
    let mut router = Router::new().get(USER_ROUTE, user);
    for route in OTHER_ROUTES {
        router =
            router.get(route, move |lp, _, responder| responder.text(lp, StatusCode::OK, route));
    }
    let listener = router.into_server()?.bind(lp, listen_address())?;
    announce(listener.local_addr(lp).expect("the listener is open"));
    Ok(lp.run()?)
}

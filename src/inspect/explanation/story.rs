//! The steps together with their sources, and what each step is called.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, fs};

use crate::inspect::steps::{Event, Queue, Recording, StackFrame, Step, Work, WorkId};

/// Enough to tell two callbacks apart, and little enough for a phone.
const LONGEST_LABEL: usize = 60;

/// A run, explained step by step: what ran, why it ran then, and what was waiting in every queue.
///
/// [`Timeline::explain`](crate::inspect::Timeline::explain) makes it. It prints as text. With the
/// `explorer` feature, `write_html` writes it as a page to step through.
///
/// ```
/// use phaseloop::{Loop, inspect::Timeline};
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Timeline::start_with_steps(lp, 1000)?;
/// lp.queue_microtask(|lp| Timeline::add_output(lp, "second"));
/// lp.next_tick(|lp| Timeline::add_output(lp, "first"));
/// lp.run()?;
/// let explanation = Timeline::stop(lp).unwrap().explain()?.title("Tick against microtask");
/// assert!(explanation.to_string().contains("Ticks drain before microtasks"));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Explanation {
    pub(super) recording: Recording,
    pub(super) title: String,
    pub(super) notes: Vec<String>,
    /// The lines of each file.
    pub(super) sources: BTreeMap<String, Vec<String>>,
    /// The file that most steps are in. Its lines need no file name.
    pub(super) main_file: String,
}

impl Explanation {
    pub(crate) fn new(recording: Recording) -> Self {
        let places = recording.works.iter().filter_map(|work| work.place.as_ref());
        let frames = recording.steps.iter().flat_map(|step| &step.stack).chain(places);
        let mut mentions = BTreeMap::<_, usize>::new();
        frames.for_each(|frame| *mentions.entry(frame.file.clone()).or_default() += 1);
        let main_file =
            mentions.iter().max_by_key(|it| it.1).map(|it| it.0.clone()).unwrap_or_default();
        let read = |file: String| Some((file.clone(), lines(&fs::read_to_string(file).ok()?)));
        Self {
            title: main_file.clone(),
            notes: Vec::new(),
            sources: mentions.into_keys().filter_map(read).collect(),
            main_file,
            recording,
        }
    }

    /// Sets the heading of the page. By default it is the name of the source file.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }

    /// Adds a paragraph about the run as a whole. The page shows it with the last step, and after
    /// a wrong answer in the quiz.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Gives the text of a source file, as in `.source(file!(), include_str!("main.rs"))`.
    ///
    /// Other files are read from disk, which finds them when the program runs in the folder where
    /// Cargo built it.
    pub fn source(mut self, file: impl Into<String>, text: &str) -> Self {
        self.sources.insert(file.into(), lines(text));
        self
    }

    /// The notes, and whether steps are missing.
    pub(super) fn closing_notes(&self) -> impl Iterator<Item = String> {
        let kept = self.recording.steps.len();
        let cut = (self.recording.is_cut_short)
            .then(|| format!("The program went on, but only its first {kept} steps were kept."));
        cut.into_iter().chain(self.notes.iter().cloned())
    }

    /// What a step does, in a sentence.
    pub(super) fn what(&self, step: &Step) -> String {
        match &step.event {
            Event::Starts => "The program starts.".into(),
            Event::LoopStarts => "The main code hands over to the loop.".into(),
            &Event::Runs(work) | &Event::RunsNested(work) => {
                format!("Run {}: {}", self.kind(work), self.running_label(step, work))
            }
            &Event::Schedules(queue, waiting) => {
                let label = self.label(waiting.work);
                match (queue, waiting.due) {
                    (_, Some(due)) => {
                        format!("Set a timer that is due at {} ms: {label}", millis(due))
                    }
                    (Queue::Handles, _) => format!("Start {}: {label}", self.kind(waiting.work)),
                    _ => format!("Add to {}: {label}", queue.name()),
                }
            }
            &Event::Withdraws(work) => format!("No longer waiting: {}", self.entry(work)),
            Event::Prints(text) => format!("Print: {text}"),
            Event::Does { what, .. } => what.clone(),
            &Event::Resumes(work) => format!("Resume {}", self.entry(work)),
            &Event::Waits(time) => format!("Wait for {} ms.", millis(time)),
            Event::Returns { .. } => "The loop ends.".into(),
        }
    }

    pub(super) fn kind(&self, work: WorkId) -> String {
        let Work { kind, peer, .. } = self.recording.works[work];
        peer.map_or(kind.into(), |peer| format!("{kind} with {peer}"))
    }

    pub(super) fn label(&self, work: WorkId) -> String {
        let work = &self.recording.works[work];
        work.place
            .as_ref()
            .map_or("the runtime's own work".into(), |it| self.describe(it, &it.name))
    }

    /// Its label in a queue, with its kind where the queue does not make that plain.
    pub(super) fn entry(&self, work: WorkId) -> String {
        match self.recording.works[work].kind {
            "tick" | "microtask" | "immediate" | "timeout" | "timer" | "close callback" => {
                self.label(work)
            }
            _ => format!("{}: {}", self.kind(work), self.label(work)),
        }
    }

    /// A handle has several callbacks, and only the stack says which of them runs.
    fn running_label(&self, step: &Step, work: WorkId) -> String {
        let kind = self.recording.works[work].kind;
        match step.stack.first() {
            Some(frame) => self.describe(frame, if frame.name == kind { "" } else { &frame.name }),
            None => self.label(work),
        }
    }

    /// Code without a name goes by the text of its line.
    fn describe(&self, frame: &StackFrame, name: &str) -> String {
        let lines = self.sources.get(&frame.file).map_or(&[][..], Vec::as_slice);
        let code =
            lines.get((frame.line as usize).wrapping_sub(1)).map_or("callback", |it| it.trim());
        let name = if name.is_empty() { code } else { name };
        let (shown, more) = match name.char_indices().nth(LONGEST_LABEL) {
            Some((end, _)) => (&name[..end], "…"),
            None => (name, ""),
        };
        format!("{shown}{more} ({})", self.place(frame))
    }

    pub(super) fn place(&self, frame: &StackFrame) -> String {
        match frame.file != self.main_file {
            true => format!("{}:{}", frame.file.rsplit('/').next().unwrap_or_default(), frame.line),
            false => format!("line {}", frame.line),
        }
    }
}

fn lines(text: &str) -> Vec<String> {
    text.trim_start_matches('\u{feff}').lines().map(Into::into).collect()
}

/// To a tenth, which hides the small change of a clock.
pub(super) fn millis(time: Duration) -> f64 {
    (time.as_secs_f64() * 10_000.0).round() / 10.0
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Explanation")
            .field("title", &self.title)
            .field("steps", &self.recording.steps.len())
            .finish_non_exhaustive()
    }
}

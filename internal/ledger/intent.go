package ledger

// Plan is what a run asks of a sink once its output is staged and checked.
type Plan struct {
	// Fence is the run's.
	Fence Fence `json:"fence"`
	// Next is the version to publish. Its Home is the staging handle.
	Next Version `json:"next"`
	// Keep is how many retired versions remain afterwards.
	Keep int `json:"keep"`
	// Restores is set by a rollback, to the Home of the retired version that
	// was staged again. That version leaves the retired list, and the date is held.
	Restores Handle `json:"restores,omitempty"`
}

// Intent is a Plan that has been made durable and not yet committed.
type Intent struct {
	Plan
	// Retire is what the date held. It is nil when the date held nothing, or the same as Next.
	Retire *Version `json:"retire,omitempty"`
	// Undoing says that someone has begun to put the old version back. A sink without a lock
	// stores that first, so that nobody completes the commit at the same time.
	Undoing bool `json:"undoing,omitempty"`
}

// Intend shuts out older runs and records the plan. The run must have been
// admitted, and any other run's intent resolved.
//
// found is what the date holds now, or nil for nothing. The version to retire
// gets plan.Fence.Retiring() as its Home; a sink that already keeps a sound
// copy elsewhere sets Intent.Retire.Home to that.
//
// A sink whose commit is one transaction calls Intend again inside it, with
// what it finds then.
func (e *Entry) Intend(plan Plan, found *Output) {
	e.Floor = max(e.Floor, plan.Fence.N)
	e.Intent = &Intent{Plan: plan}
	if found == nil || found.Digest == plan.Next.Output.Digest {
		return
	}
	old := Version{Unmanaged: true}
	known := e.Live() != nil || e.Current != nil && e.Current.Output.Digest == found.Digest
	if known {
		old = *e.Current
	}
	if old.Output.Digest != found.Digest {
		old.Output, old.Damaged = *found, known
	}
	old.Home = plan.Fence.Retiring()
	e.Intent.Retire = &old
}

// Commit records that the open intent's content is now what readers see.
func (e *Entry) Commit() {
	intent := e.Intent
	next := intent.Next
	if e.Live() != nil && e.Current.Output.Digest == next.Output.Digest && intent.Restores == "" {
		// The same content is the same version, whoever has made it again.
		next.Fence, next.At, next.Run = e.Current.Fence, e.Current.At, e.Current.Run
	}
	var retired []Version
	if intent.Retire != nil && !intent.Retire.Expired {
		retired = append(retired, *intent.Retire)
	}
	for _, v := range e.Retired {
		if v.Home != intent.Restores {
			retired = append(retired, v)
		}
	}
	e.Current, e.Retired, e.Intent, e.Held = &next, retired, nil, intent.Restores != ""
	e.Trim(intent.Keep)
	e.Finish(intent.Fence)
}

// Abandon drops an open intent that has not touched published data, or has been
// undone. Older runs stay shut out.
func (e *Entry) Abandon() { e.Intent = nil }

// Intends reports whether the open intent is this run's.
func (e *Entry) Intends(f Fence) bool { return e.Intent != nil && e.Intent.Fence == f }

// A coordinator asks every store whether it can take a transaction, and commits only if all of them can.
// No transaction is both committed and aborted, and its client hears the outcome exactly once.

event eCluster: (stores: int);
event eBegin: (txn: int, client: machine);
event ePrepare: (txn: int, coordinator: machine);
event eVote: (txn: int, store: machine, yes: bool);
event eCommit: (txn: int);
event eAbort: (txn: int);
event eOutcome: (txn: int, committed: bool);

machine Coordinator {
  var stores: seq[machine];
  var current: (txn: int, client: machine);
  var votes: int;
  var refusals: int;

  start state Starting {
    entry (all: seq[machine]) {
      stores = all;
      announce eCluster, (stores = sizeof(all),);
      goto Idle;
    }
  }

  state Idle {
    on eBegin do (request: (txn: int, client: machine)) {
      var store: machine;
      current = request;
      votes = 0;
      refusals = 0;
      foreach (store in stores) {
        send store, ePrepare, (txn = request.txn, coordinator = this);
      }
      goto Collecting;
    }
  }

  state Collecting {
    defer eBegin;
    on eVote do (vote: (txn: int, store: machine, yes: bool)) {
      votes = votes + 1;
      if (!vote.yes) {
        refusals = refusals + 1;
      }
      if (votes == sizeof(stores)) {
        Decide(refusals == 0);
        goto Idle;
      }
    }
  }

  fun Decide(commit: bool) {
    var store: machine;
    foreach (store in stores) {
      if (commit) {
        send store, eCommit, (txn = current.txn,);
      } else {
        send store, eAbort, (txn = current.txn,);
      }
    }
    send current.client, eOutcome, (txn = current.txn, committed = commit);
  }
}

machine Store {
  start state Serving {
    on ePrepare do (request: (txn: int, coordinator: machine)) {
      send request.coordinator, eVote, (txn = request.txn, store = this, yes = choose(4) > 0);
    }
    ignore eCommit, eAbort;
  }
}

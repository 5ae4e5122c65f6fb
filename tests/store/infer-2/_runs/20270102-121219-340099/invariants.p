// From `research infer`. Held for 50 schedules of seed 0. That is no proof.

// Every eSuspect comes after an eCrashed with the same node.
spec Precedes_eCrashed_node_eSuspect_node observes eCrashed, eSuspect {
  var seen: set[machine];
  start state Watching {
    on eCrashed do (p: (node: machine)) {
      seen += (p.node);
    }
    on eSuspect do (p: (node: machine)) {
      assert p.node in seen, "Every eSuspect comes after an eCrashed with the same node.";
    }
  }
}

// Every ePong comes after an ePing with the same round.
spec Precedes_ePing_round_ePong_round observes ePing, ePong {
  var seen: set[int];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      seen += (p.round);
    }
    on ePong do (p: (round: int, node: machine)) {
      assert p.round in seen, "Every ePong comes after an ePing with the same round.";
    }
  }
}

// The round of ePing never decreases.
spec Grows_ePing_round observes ePing {
  var last: map[int, int];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      if (0 in last) {
        assert p.round >= last[0], "The round of ePing never decreases.";
      }
      last[0] = p.round;
    }
  }
}

// The round of ePing never decreases for one detector.
spec Grows_ePing_round_detector observes ePing {
  var last: map[machine, int];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      if (p.detector in last) {
        assert p.round >= last[p.detector], "The round of ePing never decreases for one detector.";
      }
      last[p.detector] = p.round;
    }
  }
}

// All ePing agree on detector.
spec Agree_ePing_detector observes ePing {
  var said: map[int, machine];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      if (0 in said) {
        assert said[0] == p.detector, "All ePing agree on detector.";
      }
      said[0] = p.detector;
    }
  }
}

// Every eSilence comes after an ePing with the same round.
spec Precedes_ePing_round_eSilence_round observes ePing, eSilence {
  var seen: set[int];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      seen += (p.round);
    }
    on eSilence do (p: (round: int, node: machine)) {
      assert p.round in seen, "Every eSilence comes after an ePing with the same round.";
    }
  }
}

// The round of ePong never decreases.
spec Grows_ePong_round observes ePong {
  var last: map[int, int];
  start state Watching {
    on ePong do (p: (round: int, node: machine)) {
      if (0 in last) {
        assert p.round >= last[0], "The round of ePong never decreases.";
      }
      last[0] = p.round;
    }
  }
}

// All ePing with the same round agree on detector.
spec Agree_ePing_round_detector observes ePing {
  var said: map[int, machine];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      if (p.round in said) {
        assert said[p.round] == p.detector, "All ePing with the same round agree on detector.";
      }
      said[p.round] = p.detector;
    }
  }
}

// The round of ePong never decreases for one node.
spec Grows_ePong_round_node observes ePong {
  var last: map[machine, int];
  start state Watching {
    on ePong do (p: (round: int, node: machine)) {
      if (p.node in last) {
        assert p.round >= last[p.node], "The round of ePong never decreases for one node.";
      }
      last[p.node] = p.round;
    }
  }
}

// The round of eSilence never decreases.
spec Grows_eSilence_round observes eSilence {
  var last: map[int, int];
  start state Watching {
    on eSilence do (p: (round: int, node: machine)) {
      if (0 in last) {
        assert p.round >= last[0], "The round of eSilence never decreases.";
      }
      last[0] = p.round;
    }
  }
}

// The round of eSilence never decreases for one node.
spec Grows_eSilence_round_node observes eSilence {
  var last: map[machine, int];
  start state Watching {
    on eSilence do (p: (round: int, node: machine)) {
      if (p.node in last) {
        assert p.round >= last[p.node], "The round of eSilence never decreases for one node.";
      }
      last[p.node] = p.round;
    }
  }
}

// No two eCrashed have the same node.
spec Unique_eCrashed_node observes eCrashed {
  var seen: set[machine];
  start state Watching {
    on eCrashed do (p: (node: machine)) {
      assert !(p.node in seen), "No two eCrashed have the same node.";
      seen += (p.node);
    }
  }
}

// No two eSuspect have the same node.
spec Unique_eSuspect_node observes eSuspect {
  var seen: set[machine];
  start state Watching {
    on eSuspect do (p: (node: machine)) {
      assert !(p.node in seen), "No two eSuspect have the same node.";
      seen += (p.node);
    }
  }
}

// No two ePong have the same round and node.
spec Unique_ePong_round_node observes ePong {
  var seen: set[(int, machine)];
  start state Watching {
    on ePong do (p: (round: int, node: machine)) {
      assert !((p.round, p.node) in seen), "No two ePong have the same round and node.";
      seen += ((p.round, p.node));
    }
  }
}

// No two eSilence have the same round and node.
spec Unique_eSilence_round_node observes eSilence {
  var seen: set[(int, machine)];
  start state Watching {
    on eSilence do (p: (round: int, node: machine)) {
      assert !((p.round, p.node) in seen), "No two eSilence have the same round and node.";
      seen += ((p.round, p.node));
    }
  }
}

// Every eSuspect comes after an eSilence with the same node.
spec Precedes_eSilence_node_eSuspect_node observes eSilence, eSuspect {
  var seen: set[machine];
  start state Watching {
    on eSilence do (p: (round: int, node: machine)) {
      seen += (p.node);
    }
    on eSuspect do (p: (node: machine)) {
      assert p.node in seen, "Every eSuspect comes after an eSilence with the same node.";
    }
  }
}

// No detector of an ePing is also the node of an ePong.
spec Exclusive_ePing_detector_ePong_node observes ePing, ePong {
  var first: set[machine];
  var second: set[machine];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      assert !(p.detector in second), "No detector of an ePing is also the node of an ePong.";
      first += (p.detector);
    }
    on ePong do (p: (round: int, node: machine)) {
      assert !(p.node in first), "No detector of an ePing is also the node of an ePong.";
      second += (p.node);
    }
  }
}

// No detector of an ePing is also the node of an eSilence.
spec Exclusive_ePing_detector_eSilence_node observes ePing, eSilence {
  var first: set[machine];
  var second: set[machine];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      assert !(p.detector in second), "No detector of an ePing is also the node of an eSilence.";
      first += (p.detector);
    }
    on eSilence do (p: (round: int, node: machine)) {
      assert !(p.node in first), "No detector of an ePing is also the node of an eSilence.";
      second += (p.node);
    }
  }
}

// No detector of an ePing is also the node of an eCrashed.
spec Exclusive_ePing_detector_eCrashed_node observes ePing, eCrashed {
  var first: set[machine];
  var second: set[machine];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      assert !(p.detector in second), "No detector of an ePing is also the node of an eCrashed.";
      first += (p.detector);
    }
    on eCrashed do (p: (node: machine)) {
      assert !(p.node in first), "No detector of an ePing is also the node of an eCrashed.";
      second += (p.node);
    }
  }
}

// No detector of an ePing is also the node of an eSuspect.
spec Exclusive_ePing_detector_eSuspect_node observes ePing, eSuspect {
  var first: set[machine];
  var second: set[machine];
  start state Watching {
    on ePing do (p: (round: int, detector: machine)) {
      assert !(p.detector in second), "No detector of an ePing is also the node of an eSuspect.";
      first += (p.detector);
    }
    on eSuspect do (p: (node: machine)) {
      assert !(p.node in first), "No detector of an ePing is also the node of an eSuspect.";
      second += (p.node);
    }
  }
}

test inferred_tcThreeNodes [main = ThreeNodes]: assert Precedes_eCrashed_node_eSuspect_node, Precedes_ePing_round_ePong_round, Grows_ePing_round, Grows_ePing_round_detector, Agree_ePing_detector, Precedes_ePing_round_eSilence_round, Grows_ePong_round, Agree_ePing_round_detector, Grows_ePong_round_node, Grows_eSilence_round, Grows_eSilence_round_node, Unique_eCrashed_node, Unique_eSuspect_node, Unique_ePong_round_node, Unique_eSilence_round_node, Precedes_eSilence_node_eSuspect_node, Exclusive_ePing_detector_ePong_node, Exclusive_ePing_detector_eSilence_node, Exclusive_ePing_detector_eCrashed_node, Exclusive_ePing_detector_eSuspect_node in ({ ThreeNodes, Detector, Node });

// A detector pings its nodes in rounds. A network may lose one ping to a node, but never two in a row,
// so a node that misses two rounds in a row has crashed. It is then reported, once.

event ePing: (round: int, detector: machine);
event ePong: (round: int, node: machine);
event eSilence: (round: int, node: machine);
event eCrashed: (node: machine);
event eSuspect: (node: machine);

machine Detector {
  var nodes: set[machine];
  var observer: machine;
  var misses: map[machine, int];
  var round: int;
  var awaited: int;

  start state Watching {
    entry (given: (nodes: set[machine], observer: machine)) {
      nodes = given.nodes;
      observer = given.observer;
      NextRound();
    }
    on ePong do (pong: (round: int, node: machine)) {
      misses[pong.node] = 0;
      Answered();
    }
    // This stands for the timer that runs out when a node does not answer.
    on eSilence do (silence: (round: int, node: machine)) {
      if (!(silence.node in misses)) {
        misses[silence.node] = 0;
      }
      misses[silence.node] = misses[silence.node] + 1;
      if (misses[silence.node] >= 2) {
        nodes -= (silence.node);
        send observer, eSuspect, (node = silence.node,);
      }
      Answered();
    }
  }

  fun Answered() {
    awaited = awaited - 1;
    if (awaited == 0 && round < 5) {
      NextRound();
    }
  }

  fun NextRound() {
    var node: machine;
    round = round + 1;
    awaited = sizeof(nodes);
    foreach (node in nodes) {
      send node, ePing, (round = round, detector = this);
    }
  }
}

machine Node {
  var crashed: bool;
  var lostLast: bool;

  start state Running {
    on ePing do (ping: (round: int, detector: machine)) {
      if (!crashed && choose(6) == 0) {
        crashed = true;
        announce eCrashed, (node = this,);
      }
      lostLast = !lostLast && choose(4) == 0;
      if (crashed || lostLast) {
        send ping.detector, eSilence, (round = ping.round, node = this);
      } else {
        send ping.detector, ePong, (round = ping.round, node = this);
      }
    }
  }
}

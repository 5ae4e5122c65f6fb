machine ThreeNodes {
  start state Observing {
    entry {
      var nodes: set[machine];
      while (sizeof(nodes) < 3) {
        nodes += (new Node());
      }
      new Detector((nodes = nodes, observer = this));
    }
    ignore eSuspect;
  }
}

test tcThreeNodes [main = ThreeNodes]: { ThreeNodes, Detector, Node };

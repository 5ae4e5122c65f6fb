machine Client {
  start state Asking {
    entry (given: (coordinator: machine, first: int)) {
      send given.coordinator, eBegin, (txn = given.first, client = this);
      send given.coordinator, eBegin, (txn = given.first + 1, client = this);
    }
    ignore eOutcome;
  }
}

machine ThreeStores {
  start state Starting {
    entry {
      var stores: seq[machine];
      var coordinator: machine;
      while (sizeof(stores) < 3) {
        stores += (0, new Store());
      }
      coordinator = new Coordinator(stores);
      new Client((coordinator = coordinator, first = 10));
      new Client((coordinator = coordinator, first = 20));
    }
  }
}

test tcThreeStores [main = ThreeStores]: { ThreeStores, Client, Coordinator, Store };

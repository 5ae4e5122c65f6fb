{% from "parts.p" import on %}
spec {{ name }} observes {{ a.name }}, {{ b.name }} {
  var first: set[{{ key.declared }}];
  var second: set[{{ key.declared }}];
  start state Watching {
    {{ on(a) }}
      assert !(p{{ key.path }} in second), "{{ intent }}";
      first += (p{{ key.path }});
    }
    {{ on(b) }}
      assert !(p{{ other.path }} in first), "{{ intent }}";
      second += (p{{ other.path }});
    }
  }
}

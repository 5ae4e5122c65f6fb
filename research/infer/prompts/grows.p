{% from "parts.p" import on %}
{% set at = "p" ~ key.path if key else "0" %}
spec {{ name }} observes {{ a.name }} {
  var last: map[{{ key.declared if key else "int" }}, {{ value.declared }}];
  start state Watching {
    {{ on(a) }}
      if ({{ at }} in last) {
        assert p{{ value.path }} >= last[{{ at }}], "{{ intent }}";
      }
      last[{{ at }}] = p{{ value.path }};
    }
  }
}

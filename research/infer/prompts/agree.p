{% from "parts.p" import on %}
{% set at = "p" ~ key.path if key else "0" %}
spec {{ name }} observes {{ a.name }}{{ ", " ~ b.name if b }} {
{% if b %}
  var said: map[({{ key.declared }}, int), set[{{ value.declared }}]];
  start state Watching {
    {{ on(a) }}
      Say({{ at }}, p{{ value.path }}, 0);
    }
    {{ on(b) }}
      Say(p{{ other.path }}, p{{ theirs.path }}, 1);
    }
  }
  fun Say(about: {{ key.declared }}, value: {{ value.declared }}, side: int) {
    if ((about, 1 - side) in said) {
      assert sizeof(said[(about, 1 - side)]) == 1 && value in said[(about, 1 - side)], "{{ intent }}";
    }
    if (!((about, side) in said)) { said[(about, side)] = default(set[{{ value.declared }}]); }
    said[(about, side)] += (value);
  }
{% else %}
  var said: map[{{ key.declared if key else "int" }}, {{ value.declared }}];
  start state Watching {
    {{ on(a) }}
      if ({{ at }} in said) {
        assert said[{{ at }}] == p{{ value.path }}, "{{ intent }}";
      }
      said[{{ at }}] = p{{ value.path }};
    }
  }
{% endif %}
}

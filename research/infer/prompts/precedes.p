{% from "parts.p" import on %}
spec {{ name }} observes {{ a.name }}, {{ b.name }} {
  var seen: {{ "set[" ~ key.declared ~ "]" if key else "bool" }};
  start state Watching {
    {{ on(a) }}
      {{ "seen += (p" ~ key.path ~ ");" if key else "seen = true;" }}
    }
    {{ on(b) }}
{% if other and other.type.fields %}
      Require(p{{ other.path }});
    }
  }
  fun Require(all: {{ other.type.text }}) {
    var one: {{ other.type.fields["0"].text }};
    foreach (one in all) {
      assert one in seen, "{{ intent }}";
{% else %}
      assert {{ "p" ~ other.path ~ " in seen" if other else "seen" }}, "{{ intent }}";
{% endif %}
    }
  }
}

{% from "parts.p" import on %}
{% set value = "(p" ~ key.path ~ ", p" ~ second.path ~ ")" if second else "p" ~ key.path %}
spec {{ name }} observes {{ a.name }} {
  var seen: set[{{ "(" ~ key.declared ~ ", " ~ second.declared ~ ")" if second else key.declared }}];
  start state Watching {
    {{ on(a) }}
      assert !({{ value }} in seen), "{{ intent }}";
      seen += ({{ value }});
    }
  }
}

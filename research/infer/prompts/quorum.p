{% from "parts.p" import on %}
spec {{ name }} observes {{ config.name }}, {{ a.name }}, {{ b.name }} {
  var size: int;
  var voters: map[{{ key.declared }}, set[{{ voter.declared }}]];
  start state Watching {
    {{ on(config) }}
      size = {{ "sizeof(p" ~ size.path ~ ")" if size.type.fields else "p" ~ size.path }};
    }
    {{ on(a) }}
      if (!(p{{ key.path }} in voters)) { voters[p{{ key.path }}] = default(set[{{ voter.declared }}]); }
      voters[p{{ key.path }}] += (p{{ voter.path }});
    }
    {{ on(b) }}
      assert p{{ other.path }} in voters && {{ "" if share == "all" else "2 * " }}sizeof(voters[p{{ other.path }}]) {{ ">=" if share == "all" else ">" }} size, "{{ intent }}";
    }
  }
}

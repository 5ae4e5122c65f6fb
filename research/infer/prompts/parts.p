{% macro on(event) -%}
on {{ event.name }} do {{ "(p: " ~ event.payload.text ~ ") " if event.payload }}{
{%- if event.guard %}

      if (p{{ event.guard[0] }} != {{ event.guard[1] }}) { return; }
{%- endif %}
{%- endmacro %}

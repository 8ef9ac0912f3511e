SELECT jsonb_array_elements_text(it -> 'processes') FROM records WHERE file = 'end'

<annotation>
  <filename>val_00000_00.jpg</filename>
  <size><width>64</width><height>64</height><depth>3</depth></size>
  <object><name>car</name><difficult>0</difficult><hidden>0.00</hidden>
    <bndbox><xmin>29.44</xmin><ymin>16.38</ymin><xmax>43.19</xmax><ymax>27.18</ymax></bndbox></object>
</annotation>

<!-- The parts of a man page, in order. filter.py makes a group of each header and each function. -->
<doxygenlayout version="1.0">
  <group>
    <detaileddescription title="SYNOPSIS"/>
    <memberdef>
      <functions title="PROTOTYPES"/>
      <typedefs title="TYPES"/>
      <enums title="ENUMERATIONS"/>
      <defines title="MACROS"/>
    </memberdef>
  </group>
  <class>
    <briefdescription visible="yes"/>
    <includes visible="yes"/>
    <detaileddescription title="DESCRIPTION"/>
    <memberdef>
      <variables title="MEMBERS"/>
    </memberdef>
  </class>
</doxygenlayout>
